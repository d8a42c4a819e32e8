"""A long run of one character has overflowed the stack of other servers' tokenizers."""

import grpc
import pytest

from tests.support.cluster import HANG_GUARD, serve
from tests.support.grpc_calls import ask
from tests.support.protos import text_model_pb2 as pb
from tests.support.text_models import tiny_text_model


def test_a_long_run_gets_its_tokens_or_a_length_error_and_the_server_stays_up(tmp_path):
    with serve(tiny_text_model(tmp_path), "--threads", 1) as server:

        def generate(prompt):
            return ask(server, prompt=prompt, options={"max_tokens": 1})

        for unit in "a \n":
            run = unit * 200_000
            request = pb.TokenizeRequest(prompt=run, add_special_tokens=False)
            assert len(server.text_model.Tokenize(request, timeout=HANG_GUARD).ids) == len(run)
            with pytest.raises(grpc.RpcError, match=r"INVALID_ARGUMENT(?s:.*)context"):
                generate(run)
        assert generate("a")[-1].finish_reason == pb.FINISH_REASON_LENGTH
