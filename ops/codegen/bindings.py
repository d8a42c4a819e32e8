"""Writes both sides of lockstep.ops.

usage: python -m ops.codegen.bindings BINDINGS.cc OPERATORS.py OPERATORS.pyi

Python flattens a call's structs into one tuple, and C++ reads that in the same order.
"""

import sys
from pathlib import Path

from ops.codegen import cpp_side, python_side
from ops.codegen.headers import read_headers


def main(cpp: str, python: str, stub: str) -> None:
    headers = read_headers()
    for path, text in (
        (python, python_side.module(headers, stub=False)),
        (stub, python_side.module(headers, stub=True)),
        (cpp, cpp_side.module(headers)),
    ):
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_text(text, "utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
