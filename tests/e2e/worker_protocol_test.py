"""A worker's own gRPC service, called as a router calls it."""

import queue
from itertools import islice

import grpc

from tests.support import cluster
from tests.support.checkpoints import RANDOM, write_config
from tests.support.cluster import HANG_GUARD
from tests.support.grpc_calls import PROMPT, error_code
from tests.support.logits import collect_logits, finish_logits, start_logits
from tests.support.protos import worker_pb2


def test_a_session_tags_each_output_and_refuses_an_attempt_that_is_open(endless_config):
    def submit(attempt, **fields):
        return {"request": 9, "attempt": attempt, "submit": {"prompt": PROMPT, **fields}}

    requests = queue.SimpleQueue()
    with cluster.worker_group(endless_config, 1, *RANDOM) as group:
        stream = group.stub.Session(iter(requests.get, None), timeout=HANG_GUARD)
        assert next(stream).info.model_name == endless_config.name.encode()
        requests.put(worker_pb2.SessionRequest(commands=[submit(0), submit(1, max_tokens=2)]))
        outputs = (output for message in stream for output in message.outputs)
        second_attempt = (output for output in outputs if output.attempt == 1)
        assert [(o.request, o.position, o.finish_reason) for o in islice(second_attempt, 2)] == [
            (9, len(PROMPT), worker_pb2.FINISH_REASON_UNSPECIFIED),
            (9, len(PROMPT) + 1, worker_pb2.FINISH_REASON_LENGTH),
        ]
        requests.put(worker_pb2.SessionRequest(commands=[submit(0)]))
        assert error_code(stream) == grpc.StatusCode.INVALID_ARGUMENT
        requests.put(None)


def test_logits_for_a_reader_that_falls_behind_are_the_same(tmp_path):
    """At 400 kB a token, those of the unread call overflow the worker's queue."""
    model = write_config(tmp_path, vocab_size=100_000, hidden_size=32)
    fields = {"max_tokens": 256, "sampling": {"temperature": 1.0, "seed": 3}}
    with cluster.worker_group(model, 1, *RANDOM, "--log-level", "debug") as group:
        unread = start_logits(group.stub, PROMPT, **fields)
        prompt_reader = collect_logits(group.stub, PROMPT, **fields)
        late_reader = finish_logits(unread)
        group.ranks[0].wait_for("whose reader fell behind")
    assert late_reader.logits.shape == (256, 100_000)
    assert late_reader.tokens == prompt_reader.tokens
    assert late_reader.logits.tobytes() == prompt_reader.logits.tobytes()
