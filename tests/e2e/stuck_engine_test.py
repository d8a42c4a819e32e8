"""Rank 0 ends when its engine is stuck, and not when it is only slow."""

import ctypes
import os
import signal

import grpc
import psutil
import pytest

from tests.support import cluster
from tests.support.checkpoints import RANDOM, write_config
from tests.support.grpc_calls import PROMPT, error_code
from tests.support.lifecycle import failure
from tests.support.logits import collect_logits, start_logits
from tests.support.paths import IS_SANITIZED

PTRACE_SEIZE, PTRACE_INTERRUPT = 0x4206, 0x4207
WAIT_FOR_THREADS = 0x40000000  # __WALL


def freeze_thread(thread):
    """SIGSTOP would freeze the whole process."""
    libc = ctypes.CDLL(None, use_errno=True)
    for request in PTRACE_SEIZE, PTRACE_INTERRUPT:
        if libc.ptrace(request, thread, None, None) != 0:
            pytest.skip(f"cannot trace a child: {os.strerror(ctypes.get_errno())}")
    os.waitpid(thread, WAIT_FOR_THREADS)


@pytest.mark.skipif(IS_SANITIZED, reason="LeakSanitizer cannot scan a thread that the test traces")
def test_a_worker_whose_engine_is_stuck_hangs_up_and_exits(endless_config):
    with cluster.worker_group(endless_config, 1, *RANDOM, "--step-timeout", 1) as group:
        worker = psutil.Process(group.ranks[0].popen.pid)
        call = start_logits(group.stub, [5] * 4000)
        # The first token is still far off, so the busiest thread is the engine's, within a step.
        started = {thread.id: thread.user_time for thread in worker.threads()}

        def busy_threads():
            return [t.id for t in worker.threads() if t.user_time - started.get(t.id, 0) > 0.04]

        cluster.wait_until(busy_threads, "the engine works")
        engine = busy_threads()[0]
        freeze_thread(engine)
        try:
            assert error_code(call) in (grpc.StatusCode.CANCELLED, grpc.StatusCode.UNAVAILABLE)
            group.ranks[0].wait_for("the engine is stuck")
        except BaseException:
            worker.send_signal(signal.SIGKILL)
            raise
        finally:
            os.waitpid(engine, WAIT_FOR_THREADS)  # Or the process could not be reaped.
        assert "no step has ended for 1 s" in failure(group.ranks[0])


def test_a_healthy_step_on_a_cpu_may_outlast_the_step_timeout(tmp_path):
    model = write_config(tmp_path, hidden_size=512, intermediate_size=2048, num_hidden_layers=4)
    flags = ("--step-timeout", 0.5, "--max-prefill-tokens", 4096)
    with cluster.worker_group(model, 1, *RANDOM, *flags) as group:
        assert len(collect_logits(group.stub, PROMPT * 900, max_tokens=1).tokens) == 1
