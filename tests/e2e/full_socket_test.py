"""gRPC does not cancel a write that waits for room in the socket."""

import signal

from tests.support.cluster import router, worker_group
from tests.support.protos import text_model_pb2
from tests.support.text_models import tiny_text_model


def test_a_frozen_worker_is_given_up_though_its_socket_is_full(tmp_path):
    options = {"max_tokens": 1, "logit_bias": dict.fromkeys(range(256), 1.0)}
    request = text_model_pb2.BatchGenerateRequest(prompts=["a"] * 1000, options=options)
    with (
        worker_group(tiny_text_model(tmp_path), 1, listen=f"unix:{tmp_path}/socket") as group,
        router([group.address], "--worker-timeout", 1, "--failover-timeout", 0) as server,
    ):
        group.ranks[0].popen.send_signal(signal.SIGSTOP)
        results = server.text_model.BatchGenerate(request, timeout=20).results
        assert sum("no replica" in result.error.message for result in results) == 1000

        group.ranks[0].popen.send_signal(signal.SIGCONT)
        server.process.wait_for("is back")
