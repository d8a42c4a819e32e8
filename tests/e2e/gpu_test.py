"""The whole program on simulated GPUs: nvcc's own code, graphs and NCCL calls."""

import os
import re

import numpy as np
import pytest

from tests.support.checkpoints import TINY_MODEL_NAMES, copy_tiny_model
from tests.support.cluster import serve, start_serve, wait_until, worker_group
from tests.support.formats import FORMATS
from tests.support.grpc_calls import ask, ids
from tests.support.logits import finish_logits, logits_at
from tests.support.paths import SIMULATED, TINY_MODELS
from tests.support.protos import text_model_pb2
from tests.support.same_bits import Case, assert_same_bits
from tests.support.simulator import needs_simulator

pytestmark = needs_simulator

SMALL_POOL = ["--kv-cache-tokens", 2048]
DEBUG = ["--log-level", "debug"]
# The largest difference in a logit, by the weights' type, to which tensor cores round the
# activations. The logits' own deviation is about 1.3.
TOLERANCE = {"float32": 1e-4, "float16": 2e-2, "bfloat16": 0.1}


def tolerance_of(name):
    (dtype,) = re.findall(r'"dtype": "(\w+)"', (TINY_MODELS / name / "config.json").read_text())
    return TOLERANCE[dtype]


@pytest.mark.parametrize("name", TINY_MODEL_NAMES)
def test_logits_match_transformers(name):
    expected = np.load(TINY_MODELS / name / "expected.npz")
    with worker_group(TINY_MODELS / name, 2, *SMALL_POOL, program=SIMULATED) as group:
        assert "cuda/sm_" in group.ranks[1].log
        actual = logits_at(group.stub, expected["tokens"], expected["positions"])
    print(f"within {np.abs(actual - expected['logits']).max():.2g}")
    np.testing.assert_allclose(actual, expected["logits"], rtol=0, atol=tolerance_of(name))


def test_a_router_and_two_workers_give_the_answer_that_the_cpu_gives():
    def answer(server):
        options = {"max_tokens": 12, "temperature": 0}
        return ids(ask(server, prompt_ids=range(100, 125), options=options))

    folder = TINY_MODELS / "llama_biased"
    with serve(folder) as server:
        expected = answer(server)
    with serve(folder, "--tp", 2, *SMALL_POOL, *DEBUG, program=SIMULATED) as server:
        assert server.text_model.Info(text_model_pb2.InfoRequest()).device == "cuda"
        assert answer(server) == expected
        assert len(re.findall("captured the graph of 1 rows", server.process.log)) == 2
    assert len(set(expected)) > 3


@pytest.fixture(scope="module", params=["qwen3", "gpt2"])
def case(request):
    return Case(TINY_MODELS / request.param, SMALL_POOL, [1, 25, 33, 70, 150], 12, SIMULATED)


def test_same_bits_in_a_padded_batch_and_from_the_prefix_cache(case):
    with case.group(*DEBUG) as group:
        assert case.check_together(group)[-1].cached_tokens == 0
        assert case.check_together(group)[-1].cached_tokens == 128
        # Five requests make a graph of eight rows, if the machine's timing lets them meet.
        wait_until(
            lambda: "graph of 8 rows" in group.ranks[0].log or not case.check_together(group),
            "all requests share a step",
        )


@pytest.mark.parametrize(("tp", "chunk"), [(1, 7), (2, 45), (3, 100)])
def test_same_bits_at_any_tensor_parallel_and_chunk_size(case, tp, chunk):
    with case.group("--max-prefill-tokens", chunk, tp=tp) as group:
        case.check_together(group)


@pytest.mark.parametrize("name", ["gemma3_text", "qwen3_next", "minicpm_sala"])
def test_same_bits_with_windows_experts_state_and_selected_blocks(name):
    case = Case(TINY_MODELS / name, SMALL_POOL, [1, 30, 150], 5, SIMULATED)
    with case.group("--max-prefill-tokens", 45, tp=3) as group:
        case.check_together(group)
        assert case.check_together(group)[-1].cached_tokens == 128


@pytest.mark.parametrize(
    ("name", "format_name", "tp"),
    [("gpt2", "int8", 3), ("qwen3_moe", "int4", 2), ("minicpm_sala", "int8_cache", 2)],
)
def test_a_format_keeps_the_same_bits_and_agrees_with_the_cpu(name, format_name, tp):
    flags = [*SMALL_POOL, *FORMATS[format_name]]
    case = Case(TINY_MODELS / name, flags, [1, 30, 70], 4, SIMULATED)
    with case.group("--max-prefill-tokens", 45, tp=tp) as group:
        case.check_together(group)
    # Both round the weights alike, so they differ by far less than int4's own error.
    on_cpu = Case(TINY_MODELS / name, flags, [1, 30, 70], 1)
    for ours, theirs in zip(case.solo, on_cpu.solo, strict=True):
        assert (ours.logits[0] - theirs.logits[0]).std() < 0.1 * theirs.logits.std()


def test_same_bits_by_prefill_as_by_decode(case):
    solo = case.solo[-1]
    with case.group() as group:
        replay = finish_logits(case.start(group, len(case.solo) - 1, generated=solo.tokens[:-1]))
    assert_same_bits(replay.logits, solo.logits[-1:])


def test_same_bits_after_preemption():
    case = Case(TINY_MODELS / "qwen2", ["--kv-cache-tokens", 96], [28, 29, 30], 10, SIMULATED)
    with case.group(*DEBUG, tp=2) as group:
        wait_until(
            lambda: case.check_together(group) and "preempted" in group.ranks[0].log,
            "a request is preempted",
        )


def test_the_pool_fills_the_share_of_memory_that_is_allowed():
    def pool_megabytes(share):
        flags = ["--gpu-memory-utilization", share]
        env = os.environ | {"LOCKSTEP_SIMULATED_GPU_MB": "64"}
        with worker_group(TINY_MODELS / "qwen3", 1, *flags, program=SIMULATED, env=env) as group:
            return int(group.ranks[0].wait_for(r"KV cache of \d+ tokens, up to (\d+) MB")[1])

    assert pool_megabytes(0.75) - pool_megabytes(0.5) == pytest.approx(16.5, abs=1.5)


@pytest.mark.parametrize(
    ("flags", "machine", "message"),
    [
        (["--tp", 3], {"GPUS": "2"}, "there is no GPU 2.*lower --tp"),
        (["--replicas", 2, "--tp", 2], {"GPUS": "3"}, "there is no GPU 3"),
        (["--gpus", 5], {"GPUS": "2"}, "there is no GPU 5"),
        (["--device", "cuda"], {"GPUS": "0"}, "no GPU is visible; use --device cpu"),
        (["--gpu-memory-utilization", 0.5], {"GPUS": "0"}, "no GPU is visible"),
        ([], {"GPU_MB": "0"}, r"MB were needed.*choose another with --gpus"),
        (
            ["--gpu-memory-utilization", 0.05],
            {"GPU_MB": "64"},
            r"needs \d+ MB for weights.*raise --gpu-memory-utilization",
        ),
        (["--kv-cache-tokens", 10**6], {"GPU_MB": "64"}, r"only \d+ fit.*lower --kv-cache-tokens"),
    ],
)
def test_too_few_gpus_or_too_little_memory_says_what_to_change(flags, machine, message):
    env = os.environ | {f"LOCKSTEP_SIMULATED_{name}": value for name, value in machine.items()}
    with start_serve(TINY_MODELS / "qwen3", *flags, program=SIMULATED, env=env) as process:
        assert process.wait() == 1
        assert re.search(message, process.log.splitlines()[-1])


def test_heads_too_large_for_a_gpu_are_refused_at_load(tmp_path):
    folder = copy_tiny_model("qwen3", tmp_path, head_dim=288)
    with start_serve(folder, "--random-weights", program=SIMULATED) as process:
        assert process.wait() == 1
        assert "head_dim is 288, but a GPU takes at most 256" in process.log.splitlines()[-1]


def test_without_a_gpu_auto_takes_the_cpu_and_cuda_is_refused():
    with serve(TINY_MODELS / "qwen3") as server:
        assert server.text_model.Info(text_model_pb2.InfoRequest()).device == "cpu"
        assert re.search("using the CPU: no (NVIDIA driver|GPU)", server.process.log)
    with start_serve(TINY_MODELS / "qwen3", "--device=cuda") as process:
        assert process.wait() == 1
        assert re.search("no NVIDIA driver is installed|no GPU is visible", process.log)
