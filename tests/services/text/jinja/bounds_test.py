"""A template past a bound is refused, on the 512 KB stack that render_chat runs on."""

import pytest

NESTING = "nests deeper than 64 levels"
CHAIN = "chains more than 200 operations"
DEPTH = "nest deeper than 400 levels"
STEPS = "more than 50000000 steps"
MEMORY = "more than 256 MiB of memory"


def repeat(count, start, step, end=""):
    """Sets `ns.v` to `start`, then `count` times to `step`."""
    return (
        f"{{% set ns = namespace(v={start}) %}}{{% for i in range({count}) %}}"
        f"{{% set ns.v = {step} %}}{{% endfor %}}{end}"
    )


def recursion(body):
    return "{% macro f() %}" + body + "{% endmacro %}{{ f() }}"


PAST_A_BOUND = {
    "source": ("x" * (2**20 + 1), "longer than 1048576 bytes"),
    "parentheses": ("{{ " + "(" * 99_999, "no closing"),
    **{
        f"nested {opener}": ("{{ " + opener * 9999 + "1" + closer * 9999 + " }}", NESTING)
        for opener, closer in [
            ("(", ")"),
            ("[", "]"),
            ("{1:", "}"),
            ("f(", ")"),
            ("a[", "]"),
            ("a|f(", ")"),
            ("a is b [", "]"),
            ("-", ""),
            ("not ", ""),
            ("1 if 1 else ", ""),
        ]
    },
    "nested targets": ("{% set " + "(" * 9999 + "a" + ")" * 9999 + " = 1 %}", NESTING),
    **{
        f"nested {tag}": (f"{{% {tag} %}}" * 9999, NESTING)
        for tag in ["if 1", "for a in b", "set a", "macro f()", "filter trim", "with"]
    },
    **{f"chain {link}": ("{{ a" + link * 9999 + " }}", CHAIN) for link in ["+1", ".a", "|trim"]},
    "recursion": (recursion("{{ f() }}"), DEPTH),
    "recursion in a loop": (recursion("{% for i in [1] if f() %}{% endfor %}"), DEPTH),
    "recursion in a capture": (recursion("{% set a %}{{ dict(a=f()) }}{% endset %}"), DEPTH),
    "recursion in a default": ("{% macro f(a=f()) %}{% endmacro %}{{ f() }}", DEPTH),
    "recursion in map": ("{{ 'a' | map(" + "'map', " * 9999 + "'trim') }}", DEPTH),
    **{
        f"deep value {use}": (repeat(9999, "1", "{1: (ns.v,)}", "{{ " + use + " }}"), DEPTH)
        for use in ["ns.v", "ns.v | tojson", "ns.v == ns.v"]
    },
    "deep key": (repeat(9999, "1", "(ns.v,)", "{{ {ns.v: 1} }}"), DEPTH),
    "cycle": (repeat(1, "1", "ns", "{{ ns }}"), DEPTH),
    "loops": ("{% for i in range(99999) %}" * 2 + "{% endfor %}" * 2, STEPS),
    "searches": (repeat(99999, "'a' * 9999999", "ns.v if 'b' not in ns.v"), STEPS),
    "shared structure": (repeat(99, "1", "[ns.v, ns.v]", "{{ ns.v == ns.v }}"), STEPS),
    "doubled text": (repeat(99, "'a'", "ns.v ~ ns.v"), MEMORY),
    "doubled list": (repeat(99, "[1]", "ns.v + ns.v"), MEMORY),
    "repeated text": ("{{ 'ab' * 2 ** 62 }}", MEMORY),
    "repeated list": ("{{ [1] * 2 ** 62 }}", MEMORY),
    "replaced text": ("{{ ('a' * 99999).replace('a', 'b' * 99999) }}", MEMORY),
    "output": ("{% for i in range(40) %}{{ 'a' * 1000000 }}{% endfor %}", "longer than 32 MiB"),
}


@pytest.mark.parametrize("name", PAST_A_BOUND)
def test_refuses_and_carries_on(lockstep, name):
    source, message = PAST_A_BOUND[name]
    outcome = lockstep.render(source)
    assert outcome.code == "INVALID_ARGUMENT"
    assert message in outcome.error
    assert lockstep.render("{{ 1 + 1 }}").text == "2"


def test_cuts_a_long_message_to_valid_text(lockstep):
    error = lockstep.render("{{ raise_exception('a' + 'é' * 99999) }}").error
    assert error == "chat template: line 1: a" + "é" * 499 + "\ufffd"


WITHIN_THE_BOUNDS = {
    "source": ("x" * 2**20, "x" * 2**20),
    "nesting": ("{{ " + "(" * 60 + "1" + ")" * 60 + " }}", "1"),
    "chain": ("{{ 0" + " + 1" * 199 + " }}", "199"),
    "branches": ("{% if 0 %}" + "{% elif 0 %}" * 9999 + "{% else %}a{% endif %}", "a"),
    # Copying at each step would take hundreds of gigabytes.
    "grown text": (repeat(99999, "''", "ns.v + 'a' * 99", "{{ ns.v | length }}"), str(99 * 99999)),
    "grown list": (repeat(99999, "[]", "ns.v + [i]", "{{ ns.v[-1] }}"), "99998"),
    "slices": (repeat(99998, "range(99999) | list", "ns.v[1:]", "{{ ns.v }}"), "[99998]"),
}


@pytest.mark.parametrize("name", WITHIN_THE_BOUNDS)
def test_renders_within_the_bounds(lockstep, name):
    source, expected = WITHIN_THE_BOUNDS[name]
    outcome = lockstep.render(source)
    assert outcome.error == ""
    assert outcome.text == expected
