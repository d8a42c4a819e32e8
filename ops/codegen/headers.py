"""Reads the operators, and the types that they take, from the headers of ops/."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import tree_sitter_cpp
from tree_sitter import Language, Node, Parser

ROOT = Path(__file__).resolve().parents[2]
VIEWS = frozenset({"ConstView", "View"})
# C++'s, and Python's name for each.
SCALARS = {"bool": "bool", "int": "int", "int32_t": "int", "int64_t": "int", "float": "float"}


class HeaderError(SystemExit):
    """A header that no binding can be made from. It ends the build with its message."""


@dataclass(frozen=True)
class Value:
    """A parameter, a struct's field or a constant."""

    name: str
    type: str
    comment: str = ""
    initializer: str | None = None
    # Whether it is a view that may be left out.
    optional: bool = False


@dataclass(frozen=True)
class Definition:
    """An operator, a function or a struct, with its parameters or fields as `values`."""

    name: str
    header: str
    comment: str
    values: list[Value]
    constants: list[Value] = field(default_factory=list)
    checks_values: bool = False
    # The part of a struct that `values` cannot stand for, if any.
    unreadable: str = ""


@dataclass
class Headers:
    operators: list[Definition] = field(default_factory=list)
    # The functions that give the Geometry of a tensor whose layout is a device's own.
    layouts: list[Definition] = field(default_factory=list)
    structs: dict[str, Definition] = field(default_factory=dict)
    enums: dict[str, list[str]] = field(default_factory=dict)
    constants: list[Value] = field(default_factory=list)

    def taken_structs(self) -> list[Definition]:
        """The structs in the functions' parameters, each after those in its fields."""
        taken: dict[str, Definition] = {}

        def visit(owner: Definition) -> None:
            for value in owner.values:
                if struct := self.structs.get(value.type):
                    if struct.unreadable:
                        raise HeaderError(
                            f"{struct.header}: {struct.name} must have plain fields, one to a "
                            f"declaration, and no base, but it has `{struct.unreadable}`"
                        )
                    visit(struct)
                    taken.setdefault(struct.name, struct)
                elif value.type not in {*VIEWS, *SCALARS, *self.enums}:
                    raise HeaderError(
                        f"{owner.header}: `{value.name}` of {owner.name} is a {value.type}, but "
                        f"must be a view, an enum, one of {', '.join(SCALARS)}, or a struct of them"
                    )

        for function in (*self.operators, *self.layouts):
            visit(function)
        return list(taken.values())


def snake_case(name: str) -> str:
    """WriteKv as write_kv, and kGeluTanh as gelu_tanh."""
    name = re.sub(r"^k(?=[A-Z])", "", name)
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name).lower()


def _text(node: Node | None) -> str:
    return "" if node is None or node.text is None else node.text.decode()


def _part(node: Node, name: str) -> str:
    return _text(node.child_by_field_name(name))


def _members(node: Node, name: str = "body") -> list[Node]:
    child = node.child_by_field_name(name)
    return [] if child is None else child.named_children


def _comment(node: Node) -> str:
    """The lines right above `node`, and what ends its own line."""
    lines: list[str] = []
    top, above = node.start_point.row, node.prev_named_sibling
    while above is not None and above.type == "comment" and above.end_point.row == top - 1:
        before = above.prev_named_sibling
        if before is not None and before.end_point.row == above.start_point.row:
            break  # It ends the line of the declaration before.
        lines.insert(0, _text(above))
        top, above = above.start_point.row, before
    after = node.next_named_sibling
    if after is not None and after.type == "comment" and after.start_point[0] == node.end_point[0]:
        lines.append(_text(after))
    return "\n".join(re.sub(r"^// ?", "", line).rstrip() for line in lines)


def _declarator(function: Node) -> Node | None:
    declarator = function.child_by_field_name("declarator")
    return declarator if declarator and declarator.type == "function_declarator" else None


def _parameters(function: Node, declarator: Node, where: str) -> Iterator[Value]:
    for node in _members(declarator, "parameters"):
        if node.type == "comment":
            continue
        name = _part(node, "declarator").lstrip("& ")
        # An unused parameter has its name in a comment.
        if not name and (match := re.fullmatch(r"/\*\s*(\w+)\s*\*/", _text(node.next_sibling))):
            name = match[1]
        if not name.isidentifier():
            raise HeaderError(f"{where}: the parameter `{_text(node)}` needs a name")
        optional = re.search(rf"(?<![\w.]){name}\.present\(\)", _text(function)) is not None
        yield Value(name, _part(node, "type"), optional=optional)


def _variable(node: Node) -> Value:
    name, _, initializer = _part(node, "declarator").partition("=")
    initializer = initializer.strip() or _part(node, "default_value")
    initializer = initializer.removeprefix("{").removesuffix("}")
    return Value(name.strip(), _part(node, "type"), _comment(node), initializer or None, True)


def _is_constant(node: Node) -> bool:
    return (
        node.type in ("declaration", "field_declaration")
        and "constexpr" in map(_text, node.children)
        and _part(node, "type") in SCALARS
        and _declarator(node) is None
    )


def _public_constants(node: Node) -> list[Value]:
    constants = []
    is_public = node.type == "struct_specifier"
    for member in _members(node):
        if member.type == "access_specifier":
            is_public = _text(member).startswith("public")
        elif is_public and _is_constant(member):
            constants.append(_variable(member))
    return constants


def _bases(node: Node) -> str:
    return "".join(_text(child) for child in node.children if child.type == "base_class_clause")


def _struct(node: Node, header: str) -> Definition:
    fields = []
    unreadable = _bases(node)
    for member in _members(node):
        names = [_text(name) for name in member.children_by_field_name("declarator")]
        is_data = member.type == "field_declaration" and "static" not in map(_text, member.children)
        if is_data and len(names) == 1 and names[0].isidentifier():
            fields.append(_variable(member))
        elif member.type.startswith("preproc") or (is_data and names and "(" not in names[0]):
            unreadable = _text(member).splitlines()[0]
    name, constants = _part(node, "name"), _public_constants(node)
    return Definition(name, header, _comment(node), fields, constants, unreadable=unreadable)


def _operator(node: Node, header: str) -> Definition:
    name = _part(node, "name")
    methods = {
        _part(declarator, "declarator"): (member, declarator)
        for member in _members(node)
        if (declarator := _declarator(member))
    }
    if "Check" not in methods:
        raise HeaderError(f"{header}: {name} has no Check(), whose parameters name the arguments")
    parameters = list(_parameters(*methods["Check"], f"{header}: {name}::Check"))
    constants = _public_constants(node)
    return Definition(name, header, _comment(node), parameters, constants, "CheckValues" in methods)


def _declarations(node: Node) -> Iterator[Node]:
    """Those of the namespace lockstep::ops."""
    for child in node.named_children:
        name = _part(child, "name")
        if child.type == "namespace_definition" and name not in (
            "lockstep",
            "ops",
            "lockstep::ops",
        ):
            continue
        if child.type in ("preproc_ifdef", "namespace_definition", "declaration_list"):
            yield from _declarations(child)
        else:
            yield child


def _add(node: Node, header: str, headers: Headers) -> None:
    if node.type in ("class_specifier", "struct_specifier") and "OperatorBase<" in _bases(node):
        headers.operators.append(_operator(node, header))
    elif node.type == "struct_specifier" and _members(node):
        headers.structs[_part(node, "name")] = _struct(node, header)
    elif node.type == "enum_specifier":
        names = (_part(member, "name") for member in _members(node))
        headers.enums[_part(node, "name")] = [name for name in names if name]
    elif _is_constant(node):
        headers.constants.append(_variable(node))
    elif _part(node, "type") == "Geometry" and (declarator := _declarator(node)):
        name = _part(declarator, "declarator")
        parameters = list(_parameters(node, declarator, f"{header}: {name}"))
        headers.layouts.append(Definition(name, header, _comment(node), parameters))


def read_headers(root: Path = ROOT) -> Headers:
    """What ops/base/*.h declare, with the headers of ops/ that they include."""
    parser = Parser(Language(tree_sitter_cpp.language()))
    headers = Headers()
    queue = sorted(str(path.relative_to(root)) for path in root.glob("ops/base/*.h"))
    for header in queue:
        text = (root / header).read_text("utf-8-sig")
        included = re.findall(r'^#include "(ops/.+)"', text, re.MULTILINE)
        queue += [name for name in included if name not in queue]
        for node in _declarations(parser.parse(text.encode()).root_node):
            _add(node, header, headers)
        found = {operator.name for operator in headers.operators}
        for name in re.findall(r"public\s+OperatorBase<\s*(\w+)", text):
            if name not in found:
                raise HeaderError(f"{header}: the class {name} cannot be parsed")
    return headers
