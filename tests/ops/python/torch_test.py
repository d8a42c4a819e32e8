"""PyTorch's tensors as arguments, and its functions as the reference. See `make test-torch`."""

import pytest

from tests.ops.python.slots import each_slot, ops
from tests.support.manual import examples

torch = pytest.importorskip("torch", reason="`make test-torch` runs these")


@each_slot(ops.Gemm)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_gemm_writes_a_slice_in_place(slot, dtype):
    torch.manual_seed(0)
    a, weights = torch.randn(4, 50).bfloat16().float(), torch.randn(33, 50).to(dtype)
    canvas = torch.zeros(4, 40)
    with torch.autocast("cpu"):
        slot(a, ops.packed(weights), canvas[:, 7:])
    torch.testing.assert_close(canvas, torch.nn.functional.pad(a @ weights.float().T, (7, 0)))


@each_slot(ops.Norm)
def test_norm_is_pytorchs(slot):
    torch.manual_seed(0)
    x, weight, out = torch.randn(3, 2, 64), torch.randn(64), torch.empty(3, 2, 64)
    slot(x, ops.NormParams("rms", 1e-6, weight), out)
    torch.testing.assert_close(out, torch.nn.functional.rms_norm(x, [64], weight, 1e-6))


def test_a_tensor_goes_to_pytorch_without_a_copy():
    weights = torch.arange(6, dtype=torch.bfloat16).reshape(2, 3)
    back = torch.from_dlpack(ops.Tensor(weights.T))
    assert back.data_ptr() == weights.data_ptr()
    assert torch.equal(back, weights.T)
    assert ops.Gemm.active_implementation_indices(weights.device)[-1] == ops.ATEN_SLOT


@pytest.mark.parametrize(
    ("x", "error", "message"),
    [
        (torch.ones(2, 2, requires_grad=True), ValueError, "`x` cannot be shared.*detach"),
        (torch.ones(2, 2).to_sparse(), ValueError, "`x` cannot be shared"),
        (torch.ones(2, 2, device="meta"), ValueError, "`x` .*device"),
        (torch.ones(2, 2, dtype=torch.int64), TypeError, "`x` has the wrong dtype: it is int64"),
        (torch.ones(1, 2).expand(2, 2), ValueError, "`x` has the wrong strides"),
        (torch.ones(2, 3).T, ValueError, "`x` has the wrong strides"),
    ],
)
def test_a_bad_tensor_is_named(x, error, message):
    with pytest.raises(error, match=message):
        ops.scale(x, 2)


def test_the_manuals_examples():
    for example in examples("python.md", "python"):
        if "import ops" in example.code:
            exec(example.code, {})
