"""What the generator makes of headers that an author might write."""

import re

import pytest

from ops.codegen import cpp_side, python_side
from ops.codegen.headers import HeaderError, read_headers

pytestmark = pytest.mark.smoke
HEADER = """\
namespace lockstep::ops {{
namespace internal {{ inline constexpr int kHidden = 1; }}
enum class Mode {{ kFast, kVerySlow }};
{struct}
// Says "hi" \\ twice.
class {name} : public OperatorBase<{name}, View, P> {{
 public:
  static constexpr int kShown = 2;
  static absl::Status Check({parameters}) {{ return {{}}; }}
 private:
  static constexpr int kTile = 4;
}};
}}
"""


def generated(
    root, struct="struct P { int a; };", name="TopK", parameters="const View& in, const P& /*p*/"
):
    """Saved as Windows would."""
    (root / "ops/base").mkdir(parents=True)
    text = HEADER.format(struct=struct, name=name, parameters=parameters)
    (root / "ops/base/top_k.h").write_text(text, "utf-8-sig", newline="\r\n")
    headers = read_headers(root)
    return cpp_side.module(headers), python_side.module(headers, stub=False)


def test_names_defaults_and_comments_reach_python(tmp_path):
    struct = (
        "struct P { float eps{1e+3F}; Mode mode = Mode::kVerySlow; bool on; int Get() const; };"
    )
    cpp, python = generated(tmp_path, struct)
    compile(python, "generated", "exec")
    assert "def top_k(in_: TensorLike, p: P, *, stream" in python
    assert "eps: float = 1e+3\n    mode: Mode = 'very_slow'\n    on: bool = False" in python
    assert r'"""Says \"hi\" \\ twice."""' in python
    assert 'P{.eps = in.Next<float>("p.eps"), .mode' in cpp
    assert re.findall(r"= ([\w:]+);", cpp) == ["TopK::kShown"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"struct": "struct P { float low, high; };"}, "it has `float low, high;`"),
        ({"struct": "struct P { int32_t pad[2]; };"}, "it has `int32_t pad"),
        ({"struct": "struct P { const float* table; };"}, "it has `const float"),
        ({"struct": "struct P : B { float a; };"}, "it has `: B`"),
        ({"struct": "struct P {\n#ifdef X\nfloat a;\n#endif\n};"}, "it has `#ifdef X`"),
        ({"struct": "struct P { double a; };"}, "`a` of P is a double"),
        ({"struct": "struct P { Mode m = kUsual; };"}, "the default of `m`"),
        ({"struct": "struct R { int a; }; struct P { R r = {8}; };"}, "the default of `r`"),
        ({"parameters": "const View& x, float"}, "the parameter `float` needs a name"),
        ({"name": "Lambda"}, "name for Lambda is taken"),
        ({"name": "Packed"}, "name for Packed is taken"),
    ],
)
def test_what_cannot_be_bound_ends_the_build_with_the_reason(tmp_path, change, message):
    with pytest.raises(HeaderError, match=f"ops/base/top_k.h: .*{message}"):
        generated(tmp_path, **change)
