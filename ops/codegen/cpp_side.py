"""The C++ that registers each operator in the module. ops/python/ has what it calls."""

from collections.abc import Iterator

from ops.codegen.headers import Definition, Headers, Value, snake_case


def _read(value: Value, path: str, headers: Headers) -> str:
    """An expression for `value`. Braces make C++ evaluate its parts from left to right."""
    if struct := headers.structs.get(value.type):
        fields = (
            f".{field.name} = " + _read(field, f"{path}.{field.name}", headers)
            for field in struct.values
        )
        return f"{value.type}{{{', '.join(fields)}}}"
    if value.type in headers.enums and value.type != "DeviceType":
        members = headers.enums[value.type]
        choices = (f'{{"{snake_case(member)}", {value.type}::{member}}}' for member in members)
        return f'in.NextOf<{value.type}>("{path}", {{{", ".join(choices)}}})'
    return f'in.Next<{value.type}>("{path}")'


def _reader(function: Definition, headers: Headers) -> str:
    values = ", ".join(_read(value, value.name, headers) for value in function.values)
    return f"[](Arguments& in) {{ return std::tuple{{{values}}}; }}"


def _statements(headers: Headers) -> Iterator[str]:
    for operator in headers.operators:
        name, checks_values = operator.name, str(operator.checks_values).lower()
        reader = _reader(operator, headers)
        yield f'DefineOperator<{name}, {checks_values}>(module, "{name}", {reader});'
    for layout in headers.layouts:
        yield f'DefineLayout(module, "{layout.name}", {layout.name}, {_reader(layout, headers)});'
    names = [constant.name for constant in headers.constants]
    for owner in (*headers.operators, *headers.taken_structs()):
        names += [f"{owner.name}::{constant.name}" for constant in owner.constants]
    for name in names:
        yield f'module.attr("constants")["{name}"] = {name};'


def module(headers: Headers) -> str:
    includes = sorted({function.header for function in (*headers.operators, *headers.layouts)})
    return "\n".join(
        [
            "// Generated from ops/base/*.h by ops/codegen/bindings.py.",
            *(f'#include "{header}"' for header in (*includes, "ops/python/define.h")),
            "",
            "void lockstep::ops::python::DefineOperators(nanobind::module_& module) {",
            '  module.attr("constants") = nanobind::dict();',
            *(f"  {statement}" for statement in _statements(headers)),
            "}\n",
        ]
    )
