"""Prints the table in models/tokenizer/new_characters.cc.

Run it with Python 3.11, whose Unicode tables are as old as those of PCRE2 10.42.
"""

import sys
import unicodedata

from tokenizers import Regex, pre_tokenizers

CATEGORIES = "Lu Ll Lt Lm Lo Mn Mc Me Nd Nl No Pc Pd Ps Pe Pi Pf Po Sm Sc Sk So Cf"


def with_category(name: str) -> list[int]:
    return [code for code in range(0x110000) if unicodedata.category(chr(code)) == name]


def stand_in(code: int, known: list[int]) -> int:
    """The nearest character is likeliest to share a script, and any range in a pattern."""
    size = len(chr(code).encode())
    alike = (other for other in known if len(chr(other).encode()) == size)
    return min(alike, key=lambda other: abs(other - code))


def main() -> None:
    if unicodedata.unidata_version != "14.0.0":
        sys.exit(__doc__)
    unassigned = "".join(map(chr, with_category("Cn")))
    rows = []
    for name in CATEGORIES.split():
        known = with_category(name)
        runs = pre_tokenizers.Split(Regex(rf"\p{{{name}}}+"), "removed", invert=True)
        codes = {ord(c) for run, _ in runs.pre_tokenize_str(unassigned) for c in run}
        firsts = sorted(code for code in codes if code - 1 not in codes)
        lasts = sorted(code for code in codes if code + 1 not in codes)
        rows += [(a, b, stand_in(a, known)) for a, b in zip(firsts, lasts, strict=True)]
    for row in sorted(rows):
        print("{{0x{:05X}, 0x{:05X}, 0x{:05X}}},".format(*row))


if __name__ == "__main__":
    main()
