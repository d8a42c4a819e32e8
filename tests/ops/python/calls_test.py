"""What all of lockstep.ops has in common: sharing, errors, streams, the GIL and the stubs."""

import os
import re
import subprocess
import sys
import threading
import weakref
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from tests.ops.python.slots import assert_close, f32, i32, normal, ops, unwritten
from tests.support.paths import BUILD, ROOT


def needs(operator, device="cpu"):
    is_absent = not operator.active_implementation_indices(device)
    return pytest.mark.skipif(is_absent, reason=f"the build has no {device} {operator.__name__}")


def python(*words, **environment):
    """Runs with the package as it ships, not on the simulator."""
    env = os.environ | {"PYTHONPATH": str(BUILD / "python"), **environment}
    return subprocess.run([sys.executable, *words], env=env, capture_output=True, text=True)


class Foreign:
    """A tensor of some other library, from before DLPack 1.0."""

    def __init__(self, tensor, device=None):
        self.tensor, self.device, self.streams = tensor, device, []

    def __dlpack__(self, *, stream=None):
        self.streams.append(stream)
        return self.tensor.__dlpack__()

    def __dlpack_device__(self):
        return self.device or self.tensor.__dlpack_device__()


A, WEIGHTS = normal(3, 8), normal(5, 8)


def gemm(**changes):
    arguments = {"a": A, "b": ops.packed(WEIGHTS), "out": unwritten(3, 5)} | changes
    ops.gemm(**arguments)
    return arguments["out"]


def test_every_operator_is_bound_and_has_a_test_of_each_slot():
    headers = "".join(path.read_text() for path in (ROOT / "ops" / "base").glob("*.h"))
    tests = "".join(path.read_text() for path in Path(__file__).parent.glob("*_test.py"))
    declared = set(re.findall(r"OperatorBase<\s*(\w+)", headers))
    assert {operator.__name__ for operator in ops.OPERATORS} == declared
    assert set(re.findall(r"@each_slot\(ops\.(\w+)\)", tests)) == declared


@pytest.mark.parametrize("index", ops.Gemm.active_implementation_indices("cpu"))
def test_views_are_read_and_written_where_they_lie(index):
    wide, canvas = normal(6, 20), np.zeros((3, 9), np.float32)
    a = wide[::2, 3:11]
    a.flags.writeable = False
    gemm(a=a, out=canvas[:, 2:7], implementation_index=index)
    assert_close(canvas, np.pad(a @ WEIGHTS.T, ((0, 0), (2, 2))))
    broadcast = np.broadcast_to(A[0], (3, 8))
    assert_close(gemm(a=broadcast, implementation_index=index), broadcast @ WEIGHTS.T)
    gemm(a=A[:0], out=unwritten(0, 5), implementation_index=index)


def test_a_tensor_shares_its_memory_and_keeps_it_alive():
    array = normal(2, 3)
    alive = weakref.ref(array)
    tensor = ops.Tensor(array.T)
    assert (tensor.dtype, tensor.shape, tensor.device) == ("f32", (3, 2), "cpu")
    back = np.from_dlpack(tensor)
    assert np.shares_memory(back, array)
    del array, tensor
    assert_close(back, alive().T, 0)
    del back
    assert alive() is None


def test_a_read_only_array_stays_so_through_a_tensor():
    array = normal(2, 3)
    array.flags.writeable = False
    assert not np.from_dlpack(ops.Tensor(array)).flags.writeable
    with pytest.raises(BufferError, match="read-only"):
        ops.Tensor(array).__dlpack__()


def read_only(array):
    array.flags.writeable = False
    return array


@needs(ops.Gemm)
@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"a": A.astype(np.float64)}, TypeError, "`a` has the wrong dtype: it is float64"),
        ({"a": A.astype(np.float16)}, ValueError, r"`a` has the wrong dtype: it is f16\[3, 8\]"),
        ({"a": A.astype(">f4")}, ValueError, "`a` cannot be shared, for its dtype"),
        ({"b": i32(np.zeros((1, 8, 32)))}, ValueError, "`b` has the wrong dtype"),
        ({"a": A.tolist()}, TypeError, "`a` must be a tensor that supports DLPack, not list"),
        ({"out": None}, ValueError, "`out` is missing"),
        ({"out": unwritten(4, 5)}, ValueError, r"`out` has the wrong shape: .* be f32\[3, \*\]"),
        ({"b": WEIGHTS}, ValueError, "`b` has the wrong shape: .* must be packed first"),
        ({"a": f32(1)}, ValueError, "`a` has the wrong shape: it has 0 dimensions"),
        ({"a": unwritten(*[1] * 6)}, ValueError, "`a` has the wrong shape: it has 6 dimensions"),
        ({"a": np.asfortranarray(A)}, ValueError, "`a` has the wrong strides: .* 1, not 3"),
        ({"a": A[::-1]}, ValueError, "`a` has the wrong strides: .* negative"),
        (
            {"out": np.lib.stride_tricks.as_strided(unwritten(9), (3, 5), (8, 4))},
            ValueError,
            "`out` has the wrong strides: its elements overlap",
        ),
        ({"out": read_only(unwritten(3, 5))}, ValueError, "`out` is read-only"),
        (
            {"a": np.zeros(97, np.uint8)[1:].view(np.float32).reshape(3, 8)},
            ValueError,
            "`a` is not aligned",
        ),
        ({"a": Foreign(A, (10, 0))}, ValueError, "`a` is on the wrong device"),
        ({"implementation_index": 7}, ValueError, "no implementation 7 for cpu, whose slots are 0"),
        ({"implementation_index": -1}, ValueError, "no implementation -1"),
        ({"implementation_index": 2**70}, ValueError, "`implementation_index` is 1180"),
        ({"implementation_index": 1.0}, TypeError, "`implementation_index` must be an integer"),
        ({"stream": 1234}, ValueError, "`stream` is for the wrong device"),
        ({"stream": "fast"}, TypeError, "`stream` must be a CpuStream"),
    ],
)
def test_a_bad_argument_is_named(changes, error, message):
    with pytest.raises(error, match=message):
        gemm(**changes)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: ops.activation(A, None, "swish", A), ValueError, "`kind` is 'swish', .* silu, "),
        (lambda: ops.norm(A, {"kind": "rms"}, A), TypeError, "`params` must be a NormParams"),
        (lambda: ops.norm(A, ops.NormParams(weight=[1]), A), TypeError, "`params.weight` must"),
        (lambda: ops.scale(A, "2"), TypeError, "`factor` must be a number, not str"),
        (lambda: ops.route_tokens(A, "no", A, A), TypeError, "`renormalize` must be True or"),
        (lambda: ops.average_pool(A, 2**31, 1, A), ValueError, "`across` is 2147483648"),
        (lambda: ops.Gemm.active_implementation_indices("tpu"), ValueError, 'device "tpu"'),
        (lambda: ops.Tensor.empty("f32", (2, -1)), ValueError, r"shape \[2, -1\]"),
        (lambda: ops.Tensor.empty("f32", (2**40, 2**40)), ValueError, "shape"),
        (lambda: ops.Tensor.empty("f32", (2**50,)), MemoryError, "refused"),
        (lambda: ops.Tensor.empty("f64", (1,)), ValueError, 'dtype "f64"'),
        (lambda: ops.Tensor(A, "bf16"), TypeError, "float32 is not as wide as bf16"),
        (lambda: ops.Tensor(A.T).copy_to("cpu"), ValueError, "strides"),
        (lambda: ops.packed(A, "f16"), ValueError, "`dtype` is 'f16'"),
        (lambda: ops.packed(np.ones((1, 1))), TypeError, "`weights` has the wrong dtype"),
        (lambda: ops.Tensor.empty("f32", (1,), "\udc80"), ValueError, "unknown device"),
        (lambda: ops.CpuStream(0), ValueError, "`threads` is 0"),
    ],
)
def test_other_mistakes_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call()


HEADS, CACHE = normal(2, 1, 32), np.zeros((2, 1, 2, 1024), np.float32)
BATCH = ops.PagedBatch(i32([0, 2]), i32([40]), i32([[0, 1]]))
STATE = ops.StateBatch(i32([0, 3]), i32([-1]), i32([0]))
NO_BIAS = ops.BiasRows(i32([[0, 0]]), i32([]), f32([]))


def attend(kv_head=0, **changes):
    ops.paged_attention(HEADS, CACHE, replace(BATCH, **changes), i32([kv_head]), 1, HEADS.copy())


def convolve(**changes):
    ops.causal_convolution(A, normal(16), replace(STATE, **changes), unwritten(1, 1, 8), A.copy())


def penalize(span, token):
    penalty = ops.PenaltyRows(i32([span]), i32([token]), f32([[1, 0, 0]]))
    ops.adjust_logits(A[:1], NO_BIAS, penalty, unwritten(1, 8))


def score(row=0, token=0, count=0):
    out = ops.ScoreRows(unwritten(1), i32([[0]]), unwritten(1, 1))
    ops.score_tokens(A, ops.ScoreQueries(i32([row]), i32([token]), i32([count])), out)


def multiply_experts(offsets, tokens):
    ops.expert_gemm(
        A, ops.ExpertRows(i32(offsets), i32(tokens)), ops.packed(WEIGHTS), unwritten(1, 5)
    )


def draw(temperature):
    rows = ops.SamplingRows(
        f32([temperature]), i32([0]), f32([0]), f32([0]), i32([[0, 0]]), i32([0])
    )
    ops.sample(A[:1], rows, i32([0]))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ops.select_rows(A, i32([3]), unwritten(1, 8)), "`rows` holds 3, .* from 0 to 2"),
        (lambda: ops.feed_tokens(i32([1]), i32([-2])), "`tokens` holds -2"),
        (lambda: ops.write_kv(HEADS, HEADS, i32([0, 64]), CACHE), "`slots` holds 64"),
        (lambda: attend(kv_head=1), "`kv_head_of` holds 1"),
        (lambda: attend(page_table=i32([[0, 2]])), "`page_table` holds 2"),
        (lambda: attend(lengths=i32([65])), "`lengths` holds 65"),
        (lambda: attend(lengths=i32([1])), "`lengths` holds 1"),
        (lambda: attend(query_starts=i32([0, 3])), "`query_starts` holds 3"),
        (lambda: attend(query_starts=i32([1, 2])), "`query_starts` must begin at 0"),
        (lambda: attend(visible_ends=i32([38, 40])), "`visible_ends` holds 38"),
        (lambda: convolve(sources=i32([1])), "`sources` holds 1"),
        (lambda: convolve(targets=i32([-1])), "`targets` holds -1"),
        (lambda: penalize([0, 2], 0), "`penalty`: `spans` holds 2"),
        (lambda: penalize([1, 0], 0), "a span ends before it begins"),
        (lambda: penalize([0, 1], 8), "`tokens` holds 8"),
        (lambda: score(row=3), "`rows` holds 3"),
        (lambda: score(token=8), "`tokens` holds 8"),
        (lambda: score(count=2), "`top_counts` holds 2"),
        (lambda: multiply_experts([0, 0], [0]), "`offsets` must end at the number of places"),
        (lambda: multiply_experts([0, 1], [3]), "`tokens` holds 3"),
        (lambda: ops.group_by_expert(i32([[1]]), i32([0, 0]), i32([0]), i32([[0]])), "`chosen`"),
        (lambda: draw(-1), "`temperatures` must be from 0"),
    ],
)
def test_a_value_that_would_take_a_kernel_out_of_bounds_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@needs(ops.Gemm)
def test_threads_may_share_a_stream_and_clear_the_cache():
    a, packed, stream = normal(64, 200), ops.packed(normal(300, 200)), ops.CpuStream(3)
    expected = gemm(a=a, b=packed, out=unwritten(64, 300))
    results = []

    def work():
        for _ in range(10):
            results.append(gemm(a=a, b=packed, out=unwritten(64, 300), stream=stream))
            ops.Gemm.clear_cache()

    threads = [threading.Thread(target=work) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(results) == 30
    assert all(np.array_equal(result, expected) for result in results)


@needs(ops.Gemm)
def test_python_runs_during_a_call():
    a, packed = normal(64, 512), ops.packed(normal(512, 512))

    def is_seen_half_done():
        out = unwritten(64, 512)
        thread = threading.Thread(
            target=lambda: gemm(a=a, b=packed, out=out, implementation_index=ops.REFERENCE_SLOT)
        )
        thread.start()
        seen = False
        while thread.is_alive() and not seen:
            seen = not np.isnan(out[0, 0]) and np.isnan(out[-1, -1])
        thread.join()
        return seen

    assert any(is_seen_half_done() for _ in range(20))


@needs(ops.Scale, "cuda")
def test_tensors_on_a_gpu_come_by_dlpack_in_the_calls_stream():
    tensor = ops.Tensor(A).copy_to("cuda:1")
    foreign = Foreign(tensor)
    assert foreign.__dlpack_device__() == (2, 1)
    ops.scale(foreign, 2)
    ops.scale(foreign, 2, stream=1)  # cudaStreamLegacy
    assert_close(np.from_dlpack(tensor.copy_to("cuda:0").copy_to("cpu")), 4 * A, 0)
    ops.scale(foreign, 2, stream=2)  # cudaStreamPerThread
    assert foreign.streams == [1, 1, 2]


@needs(ops.AddBias, "cuda")
def test_a_call_stays_on_one_device():
    bias = ops.Tensor(A[0]).copy_to("cuda")
    for x in (A.copy(), ops.Tensor(A).copy_to("cuda:1")):
        with pytest.raises(ValueError, match=r"`x` is on the wrong device: .* runs on cuda:0"):
            ops.add_bias(bias, x)
    with pytest.raises(ValueError, match="`stream` is for the wrong device"):
        ops.add_bias(bias, ops.Tensor(A).copy_to("cuda"), stream=ops.CpuStream(1))
    with pytest.raises(ValueError, match="there is no GPU 99"):
        ops.Tensor(A).copy_to("cuda:99")


def test_the_module_as_it_ships_says_why_there_is_no_gpu():
    done = python("-c", "from lockstep import ops; ops.Tensor.empty('f32', [1], 'cuda')")
    assert re.search("RuntimeError: .*(driver|no GPU|no CUDA)", done.stderr)


def test_a_program_may_end_while_a_daemon_thread_is_in_a_call():
    program = (
        "import threading, numpy as np; from lockstep import ops\n"
        "started, weights = threading.Event(), np.ones((64, 64), np.float32)\n"
        "def work():\n"
        "    while ops.packed(weights): started.set()\n"
        "threading.Thread(target=work, daemon=True).start(); started.wait()"
    )
    done = python("-c", program)
    assert (done.returncode, done.stderr) == (0, "")


def test_an_unknown_instruction_set_fails_the_import():
    done = python("-c", "import lockstep.ops", LOCKSTEP_CPU_ISA="mmx")
    assert 'ImportError: LOCKSTEP_CPU_ISA is "mmx"' in done.stderr


def test_the_stubs_let_a_type_checker_find_mistakes(tmp_path):
    (tmp_path / "user.py").write_text(
        "import numpy as np\n"
        "from lockstep import TextModel, ops\n"
        "x = np.zeros((1, 1), np.float32)\n"
        "ops.gemm(x, ops.packed(x), x, stream=ops.CpuStream(2), implementation_index=0)\n"
        "slots: list[int] = ops.Gemm.active_implementation_indices('cpu')\n"
        "text: str = TextModel().generate('a', max_tokens=1).result().text\n"
        "ops.gemm(x, [1.0], x)\n"
        "ops.activation(x, None, 'swish', x)\n"
        "TextModel().generate('a', max_token=1)\n"
    )
    flags = ["--strict", "--config-file=", f"--cache-dir={BUILD / 'mypy-cache'}"]
    done = python("-m", "mypy", *flags, tmp_path / "user.py")
    assert re.findall(r"(\w+\.pyi?):(\d+): error", done.stdout) == [
        ("user.py", line) for line in ("7", "8", "9")
    ], done.stdout + done.stderr
