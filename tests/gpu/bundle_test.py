"""The bundle's real programs, away from where they were built. `make test-gpu-bundle` runs this."""

import re
from pathlib import Path

import pytest

from tests.gpu import bundle
from tests.gpu.run_check import run_check

NVIDIA_LIBRARIES = {"libcuda.so.1", "libcublasLt.so.13", "libnccl.so.2"}


def write_and_move(form, parent):
    bundle.write_bundle(form, parent / "written")
    return (parent / "written").rename(parent / "moved here")


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    folder = write_and_move(bundle.REAL, tmp_path_factory.mktemp("real"))
    assert sum(file.stat().st_size for file in folder.rglob("*")) < bundle.MAX_BYTES
    return folder


def libraries_from_outside(folder, traces):
    """The names of those that the programs in `folder` loaded."""
    texts = [trace.read_text() for trace in traces]
    ours = [text for text in texts if f"calling init: {folder}/" in text]
    assert ours
    # Programs that a process was before its last exec wrote the start of its file.
    loads = ["".join(text.split("transferring control: ")[-2:]) for text in ours]
    paths = {Path(path) for text in loads for path in re.findall("calling init: (.+)", text)}
    paths.discard(Path("/proc/self/fd/9"))  # The bundle's own loader.
    return {path.name for path in paths if not path.is_relative_to(folder)}


@pytest.mark.parametrize(
    ("unusable", "may_borrow"),
    [
        ([], bundle.GLIBC + bundle.LIBSTDCXX),
        (["libstdc++.so.6"], bundle.GLIBC),
        (["libstdc++.so.6", "libresolv.so.2"], []),
    ],
    ids=["new host", "old libstdc++", "old glibc too"],
)
def test_without_a_gpu_the_cpu_parts_pass_on_the_bundles_own_libraries(
    real, tmp_path, unusable, may_borrow
):
    # The loader turns down an empty file as it does a library that is too old.
    for name in unusable:
        (tmp_path / name).touch()
    status, table = run_check(
        real,
        WORK=str(tmp_path / "work here"),
        CUDA_VISIBLE_DEVICES="",
        LD_LIBRARY_PATH=str(tmp_path),
        LD_DEBUG="files",
        LD_DEBUG_OUTPUT=str(tmp_path / "trace"),
    )
    assert status == 3
    assert [cells[0].split()[0] for cells in table.values()] == ["passed"] * 3 + ["not"] * 5
    borrowed = libraries_from_outside(tmp_path / "work here", tmp_path.glob("trace.*"))
    assert borrowed - NVIDIA_LIBRARIES <= set(may_borrow)


@pytest.mark.timeout(1800)
def test_each_step_passes_on_one_simulated_gpu(tmp_path):
    folder = write_and_move(bundle.SIMULATED_FORM, tmp_path)
    status, table = run_check(folder, LOCKSTEP_SIMULATED_GPUS="1", LOCKSTEP_SIMULATED_GPU_MB="256")
    assert status == 0
    assert sum(cells[0].startswith("passed") for cells in table.values()) == 8
    assert "NCCL on one GPU: collectives" in table
    assert "% of the copy; target 80%" in table["Tiny-untied, fast: decode, batch 1"][1]
