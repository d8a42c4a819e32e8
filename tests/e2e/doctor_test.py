"""`lockstep doctor` and its quick form at load, on this machine and on simulated GPUs."""

import os
import re
from pathlib import Path

import pytest

from tests.support.cluster import Process, serve, start_serve
from tests.support.paths import LOCKSTEP, ROOT, SIMULATED, TINY_MODELS
from tests.support.protos import backend_pb2
from tests.support.simulator import needs_simulator


def doctor(*flags, program=LOCKSTEP, **variables):
    with Process("doctor", *flags, program=program, env=os.environ | variables) as process:
        return process.wait(), process.log


def table_of(report):
    """The header and the rows, each as its cells."""
    lines = report.split("\n\n")[1].splitlines()[1:]
    header, *rows = (re.split(r"\s{2,}", line.strip()) for line in lines)
    return header, rows


def test_checks_each_operator_that_a_model_or_a_worker_calls():
    status, report = doctor(LOCKSTEP_CPU_ISA="portable")
    assert status == 0
    header, rows = table_of(report)
    assert header == ["kernel", "case", "cpu/portable"]
    assert all(result.startswith("ok ") for _, _, result in rows)
    assert report.endswith(f"All {len(rows)} checks passed.")

    files = [file for folder in ("models", "worker") for file in (ROOT / folder).rglob("*")]
    sources = [file for file in files if file.suffix in (".cc", ".h")]
    called = {op for file in sources for op in re.findall(r"(\w+)::Call\(", file.read_text())}
    assert {op for kernel, _, _ in rows for op in kernel.split(", ")} == called | {"Gemm"}

    assert re.search(r"shared memory +works", report)
    assert re.search(r"GPUs +none: no |this build has no CUDA", report)
    has_avx2 = " avx2 " in Path("/proc/cpuinfo").read_text()
    assert bool(re.search(r"features .*\bavx2\b", report)) == has_avx2


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--device", "cuda"], "--device cuda: (no NVIDIA driver|no GPU is|this build has no)"),
        (["--device", "tpu"], 'unknown device "tpu"'),
        (["--device", "cpu", "--gpus", 0], "--gpus is for GPUs"),
    ],
)
def test_fails_without_the_device_that_was_asked_for(flags, message):
    status, report = doctor(*flags)
    assert status == 1
    assert re.search(message, report)


@pytest.fixture(scope="module")
def miscompiled(tmp_path_factory):
    """A copy of the program in which the PTX of AddBias subtracts."""
    code = SIMULATED.read_bytes()
    kernel = re.search(rb"(?s)\.entry \w+AddBiasKernel.*?\n}\n", code)[0]
    program = tmp_path_factory.mktemp("miscompiled") / "lockstep"
    program.write_bytes(code.replace(kernel, kernel.replace(b"add.rn.f32", b"sub.rn.f32")))
    program.chmod(0o755)
    return program


@needs_simulator
def test_takes_every_gpu_by_default():
    env = os.environ | {"LOCKSTEP_SIMULATED_GPUS": "3"}
    with Process("doctor", program=SIMULATED, env=env) as process:
        assert process.wait_for(r"  kernel +case +(.*)")[1] == "GPU 0     GPU 1     GPU 2"


@needs_simulator
def test_names_the_kernel_that_disagrees_and_passes_the_rest(miscompiled):
    status, report = doctor("--gpus", 1, program=miscompiled, LOCKSTEP_SIMULATED_GPUS="2")
    assert status == 1
    assert re.findall(r"GPU (\d) .*sm_\d+, \d+ multiprocessors, \d+ MB", report) == ["0", "1"]
    for line in (r"driver .*supports CUDA 13\.\d", r"NCCL +2\.\d+\.\d+", r"cuBLASLt +13\.\d+\.\d+"):
        assert re.search(line, report)
    header, rows = table_of(report)
    assert header[2:] == ["GPU 1"]
    for kernel, _, result in rows:
        assert result.split()[0] == ("FAILED" if kernel == "AddBias" else "ok")
    assert {"AddBias", "Gemm", "Gemm by cuBLASLt"} < {row[0] for row in rows}
    assert re.search(r"AddBias \(width \d+\) on GPU 1: result .* the reference gives", report)


@needs_simulator
def test_a_worker_refuses_to_serve_with_a_kernel_that_disagrees(miscompiled):
    with start_serve(TINY_MODELS / "gpt2", program=miscompiled) as process:
        assert process.wait() == 1
        assert re.search(r"AddBias .* failed its check on cuda/.*lockstep doctor", process.log)
        assert "MB of weights" not in process.log


@needs_simulator
def test_a_router_looks_for_no_cuda_library_even_to_list_backends(tmp_path):
    # Each process writes the libraries that it looks for to a file of its own.
    env = os.environ | {"LD_DEBUG": "libs", "LD_DEBUG_OUTPUT": str(tmp_path / "libs")}
    with serve(TINY_MODELS / "llama", env=env) as server:
        backends = server.backend.ListBackends(backend_pb2.ListBackendsRequest()).backends
        router, worker = server.process.popen.pid, server.process.workers()[0].pid
    assert "cuda" in [backend.name for backend in backends]
    assert "libcuda.so" in (tmp_path / f"libs.{worker}").read_text()
    assert not re.search(r"lib(cuda|cublas|nccl)", (tmp_path / f"libs.{router}").read_text())
