"""Writes slot 8 for the operators of ops/torch/direct_calls.toml.

usage: python -m ops.codegen.aten OUT.cc [OPERATOR...]

If operators are named, the others are left out.
"""

import sys
import tomllib
from pathlib import Path

from ops.codegen.headers import ROOT, VIEWS, Definition, HeaderError, read_headers

_TABLE = "ops/torch/direct_calls.toml"


def _implementation(operator: Definition, calls: list[str]) -> str:
    def own_name(name: str, kind: str) -> str:
        return f"{name}_view" if kind in VIEWS else name

    parameters = ", ".join(f"const {v.type}& {own_name(v.name, v.type)}" for v in operator.values)
    views = [value.name for value in operator.values if value.type in VIEWS]
    statements = [f"at::Tensor {name} = aten::Wrap({name}_view)" for name in views] + calls
    body = "".join(f"      {statement};\n" for statement in statements)
    return f"""#include "{operator.header}"

namespace lockstep::ops {{
template <>
class Operator<{operator.name}, DeviceType::kCpu, kAtenSlot> final : public {operator.name} {{
  absl::Status Run(const Handle& /*handle*/, {parameters}) override {{
    return aten::Run(kName, [&] {{
{body}    }});
  }}
}};
LOCKSTEP_REGISTER_OPERATOR({operator.name}, kCpu, kAtenSlot);
}}  // namespace lockstep::ops
"""


def main(out: str, *allowed: str) -> None:
    operators = {operator.name: operator for operator in read_headers().operators}
    parts = [f'// Generated from {_TABLE}.\n#include "ops/torch/aten.h"\n']
    for name, calls in tomllib.loads((ROOT / _TABLE).read_text("utf-8-sig")).items():
        if name not in operators:
            raise HeaderError(f"{_TABLE}: {name} is not an operator")
        if not allowed or name in allowed:
            parts.append(_implementation(operators[name], calls))
    Path(out).parent.mkdir(parents=True, exist_ok=True)
    Path(out).write_text("\n".join(parts), "utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
