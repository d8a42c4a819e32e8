"""The template language, case by case and on random input, against transformers."""

import random
from pathlib import Path

import pytest

VARIABLES = {
    "n": 3,
    "huge": 2**64 - 1,
    "text": "héllo wörld 😀",
    "numbers": [3, 1, 2],
    "user": {"name": "Ada", "age": 36, "tags": ["x", None], "ratio": 0.5},
    "people": [{"name": "Ada", "age": 36, "pet": {"kind": "cat"}}, {"name": "alan", "age": 9}],
    "schema": {"items": "strings", "pop": "music"},
    "wide": {f"k{i}": i for i in range(40)},
}


def cases(expectation):
    """The templates under the headings that start with `expectation`, named by line."""
    lines = Path(__file__).with_name("language_cases.txt").read_text("utf-8").split("\n")
    heading = ""
    for number, line in enumerate(lines, start=1):
        if line.startswith("[") and "{" not in line:
            heading = line[1:]
        elif line and heading.startswith(expectation):
            yield pytest.param(line.replace("⏎", "\n").replace("␍", "\r"), id=f"line{number}")


@pytest.mark.filterwarnings("ignore:invalid escape sequence")
@pytest.mark.parametrize("source", list(cases("same")))
def test_renders_the_same(lockstep, reference, source):
    expected = reference.render(source, VARIABLES)
    assert expected.text is not None, expected.error
    assert lockstep.render(source, VARIABLES) == expected


@pytest.mark.parametrize("source", list(cases("fails")))
def test_fails_too_and_gives_the_line(lockstep, reference, source):
    assert reference.render(source, VARIABLES).text is None
    outcome = lockstep.render("one\r\n{# two\n#}\n" + source, VARIABLES)
    assert outcome.code == "INVALID_ARGUMENT"
    assert "line 4: " in outcome.error


@pytest.mark.parametrize("source", list(cases("unsupported")))
def test_says_what_it_does_not_support(lockstep, reference, source):
    assert reference.render(source, VARIABLES).text is not None
    error = lockstep.render(source, VARIABLES).error
    assert "line 1: " in error
    assert "not supported" in error


# Variables rather than literals: Jinja folds constants by slightly different rules.
OPERANDS = {
    **{f"i{i}": value for i, value in enumerate([0, 1, 2, -1, -3, 7, True, None])},
    **{f"f{i}": value for i, value in enumerate([0.0, 0.1, -2.5, 1e17])},
    **{f"s{i}": value for i, value in enumerate(["", "a", " Éa b\n", "a,b,é", "12", "it's"])},
    **{f"l{i}": value for i, value in enumerate([[], [2, 1, 2], ["b", "A"], [[1], {"a": 1}]])},
    **{f"d{i}": value for i, value in enumerate([{}, {"b": 1, "a": "x"}])},
}
FORMS = [
    *(f"@ {op} @" for op in ["+", "-", "*", "/", "//", "%", "~", "and", "or"]),
    *(f"@ {op} @" for op in ["==", "!=", "<", ">=", "in", "not in"]),
    *["(@)", "(not @)", "(-@)", "(@ if @ else @)", "[@, @]", "(@, @)", "{'a': @}"],
    *["(@)[@]", "(@)[@:@]", "(@)[::@]", "(@).a"],
    *(f"(@ | {name})" for name in ["length", "list", "first", "last", "string", "tojson"]),
    *(f"(@ | {name})" for name in ["trim", "upper", "title", "int", "float", "abs", "round"]),
    *(f"(@ | {name})" for name in ["sort", "max", "sum", "join(@)", "default(@, @)", "dictsort"]),
    *(f"(@ | {name} | list)" for name in ["reverse", "unique", "select", "map('string')"]),
    *(f"(@ is {name})" for name in ["defined", "number", "iterable", "sequence", "odd"]),
    *(f"(@).{name}" for name in ["split(@)", "strip(@)", "find(@, @)", "count(@)", "get(@)"]),
    *(f"(@).{name}" for name in ["replace(@, @)", "startswith(@)", "rsplit(@, @)"]),
]


def random_expression(rng, depth):
    if depth == 0 or rng.random() < 0.15:
        return rng.choice([*OPERANDS, "missing"])
    first, *rest = rng.choice(FORMS).split("@")
    return first + "".join(random_expression(rng, rng.randrange(depth)) + part for part in rest)


def test_random_expressions(lockstep, reference):
    rng = random.Random(1)
    rendered = 0
    for _ in range(3000):
        source = "{{ [" + random_expression(rng, 3) + "] }}"
        actual = lockstep.render(source, OPERANDS)
        if "not supported" not in actual.error:
            assert actual.text == reference.render(source, OPERANDS).text, (source, actual)
            rendered += actual.text is not None
    assert rendered > 1000


def random_layout(rng, depth):
    """Text, tags and comments, with every form of white space control."""

    def tag(opener, inside, closer, signs=("", "", "-", "+")):
        return f"{opener}{rng.choice(['', '', '-', '+'])} {inside} {rng.choice(signs)}{closer}"

    def piece():
        kind = rng.randrange(8 if depth else 6)
        if kind < 4:
            return rng.choice(["x", " ", "  ", "\t", "\n", "\n", "\r\n"])
        if kind < 6:
            return tag("{#", "note", "#}") if kind == 4 else tag("{{", "1", "}}", ("", "-"))
        start, end = ("if true", "endif") if kind == 6 else ("raw", "endraw")
        return tag("{%", start, "%}") + random_layout(rng, depth - 1) + tag("{%", end, "%}")

    return "".join(piece() for _ in range(rng.randrange(7)))


def test_random_white_space(lockstep, reference):
    rng = random.Random(2)
    for _ in range(1000):
        source = random_layout(rng, 2) or " "
        assert lockstep.render(source).text == reference.render(source).text, source
