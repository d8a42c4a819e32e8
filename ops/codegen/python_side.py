"""The typed Python functions and classes of lockstep.ops, and their stub."""

import keyword
import re
import textwrap
from collections.abc import Iterator

from ops.codegen.headers import SCALARS, VIEWS, Definition, HeaderError, Headers, Value, snake_case

_PREAMBLE = '''"""Generated from ops/base/*.h by ops/codegen/bindings.py."""

import dataclasses
import typing

from lockstep.ops import _native
from lockstep.ops._native import CpuStream
from lockstep.ops._types import Geometry, Operator, TensorLike, expect
'''
_KEYWORDS = {"stream": "CpuStream | int | None", "implementation_index": "int | None"}
# What lockstep.ops has besides the generated names.
_OWN_NAMES = ("CpuStream", "Geometry", "Operator", "Tensor", "TensorLike", "expect", "packed")
# Names that a function's body uses.
_RESERVED = frozenset({*_KEYWORDS, "expect"})


def _name(value: Value) -> str:
    is_taken = keyword.iskeyword(value.name) or value.name in _RESERVED
    return f"{value.name}_" if is_taken else value.name


def _docstring(text: str) -> Iterator[str]:
    if text:
        escaped = text.replace("\\", "\\\\").replace('"', '\\"')
        yield f'"""{escaped}\n"""' if "\n" in text else f'"""{escaped}"""'


def _block(head: str, *body: str) -> str:
    return head + "\n" + textwrap.indent("\n".join(body) or "...", "    ")


class _Writer:
    def __init__(self, headers: Headers, stub: bool) -> None:
        self._headers = headers
        self._stub = stub

    def _annotation(self, value: Value) -> str:
        if value.type in VIEWS:
            return "TensorLike | None" if value.optional else "TensorLike"
        return "str" if value.type == "DeviceType" else SCALARS.get(value.type, value.type)

    def _default(self, field: Value, struct: Definition) -> str:
        """What C++ gives a field that is left out."""
        text = field.initializer
        if field.type in VIEWS and text is None:
            return "None"
        if field.type in self._headers.structs and text is None:
            return f"{field.type}()"
        if members := self._headers.enums.get(field.type):
            member = (text or members[0]).rpartition("::")[2]
            if member in members:
                return repr(snake_case(member))
        if field.type == "bool" and text in (None, "true", "false"):
            return str(text == "true")
        number = re.fullmatch(r"(-?[\d.]+(?:e[+-]?\d+)?)[fF]?", text or "0")
        if number and field.type in SCALARS:
            return number[1]
        raise HeaderError(
            f"{struct.header}: the default of `{field.name}` must be a literal or an enumerator"
        )

    def _flattened(self, value: Value, path: str) -> Iterator[str]:
        if struct := self._headers.structs.get(value.type):
            for field in struct.values:
                yield from self._flattened(field, f"{path}.{_name(field)}")
        else:
            yield path

    def _struct_checks(self, value: Value, path: str) -> Iterator[str]:
        if struct := self._headers.structs.get(value.type):
            yield f'expect({path}, {struct.name}, "{path}")'
            for field in struct.values:
                yield from self._struct_checks(field, f"{path}.{_name(field)}")

    def constants(self, constants: list[Value], scope: str = "") -> Iterator[str]:
        for constant in constants:
            value = "..." if self._stub else f'_native.constants["{scope}{constant.name}"]'
            kind = f"typing.ClassVar[{SCALARS[constant.type]}]" if scope else SCALARS[constant.type]
            yield f"{snake_case(constant.name).upper()}: {kind} = {value}"

    def struct(self, struct: Definition) -> str:
        notes = [f"{_name(field)}: {field.comment}" for field in struct.values if field.comment]
        return _block(
            f"@dataclasses.dataclass(frozen=True)\nclass {struct.name}:",
            *_docstring("\n\n".join(filter(None, [struct.comment, *notes]))),
            *self.constants(struct.constants, f"{struct.name}::"),
            *(
                f"{_name(field)}: {self._annotation(field)} = {self._default(field, struct)}"
                for field in struct.values
            ),
        )

    def _function(self, function: Definition, keywords: str, result: str, last: str) -> str:
        """`last` is the last statement, with {} for the flattened arguments."""
        values = function.values
        parameters = ", ".join(f"{_name(value)}: {self._annotation(value)}" for value in values)
        flattened = (path for value in values for path in self._flattened(value, _name(value)))
        body = [check for value in values for check in self._struct_checks(value, _name(value))]
        body.append(last.format(f"({', '.join(flattened)},)"))
        return _block(
            f"def {snake_case(function.name)}({parameters}{keywords}) -> {result}:",
            *_docstring(function.comment),
            *([] if self._stub else body),
        )

    def layout(self, layout: Definition) -> str:
        return self._function(
            layout, "", "Geometry", f"return Geometry(*_native.{layout.name}({{}}))"
        )

    def operator_function(self, operator: Definition) -> str:
        keywords = "".join(f", {name}: {kind} = None" for name, kind in _KEYWORDS.items())
        call = f"_native.{operator.name}({{}}, {', '.join(_KEYWORDS)})"
        return self._function(operator, f", *{keywords}", "None", call)

    def operator_class(self, operator: Definition) -> str:
        return _block(
            f"class {operator.name}(Operator):",
            *_docstring(operator.comment),
            *self.constants(operator.constants, f"{operator.name}::"),
            f"call = staticmethod({snake_case(operator.name)})",
        )


def module(headers: Headers, *, stub: bool) -> str:
    writer = _Writer(headers, stub)
    blocks = {
        name: f"{name}: typing.TypeAlias = typing.Literal{list(map(snake_case, members))}"
        for name, members in headers.enums.items()
        if name != "DeviceType"
    }
    for line in writer.constants(headers.constants):
        blocks[line.partition(":")[0]] = line
    blocks |= {struct.name: writer.struct(struct) for struct in headers.taken_structs()}
    blocks |= {snake_case(layout.name): writer.layout(layout) for layout in headers.layouts}
    for operator in headers.operators:
        function = snake_case(operator.name)
        if keyword.iskeyword(function) or {function, operator.name} & {*blocks, *_OWN_NAMES}:
            raise HeaderError(f"{operator.header}: Python's name for {operator.name} is taken")
        blocks[snake_case(operator.name)] = writer.operator_function(operator)
        blocks[operator.name] = writer.operator_class(operator)
    classes = "..." if stub else "(" + "".join(f"{op.name}, " for op in headers.operators) + ")"
    blocks["OPERATORS"] = f"OPERATORS: tuple[type[Operator], ...] = {classes}"
    return "\n\n".join([_PREAMBLE, f"__all__ = {sorted(blocks)}", *blocks.values()]) + "\n"
