"""Writes the checkpoints of tests/reference/families to tests/data/tiny_models.

Run it in the environment of `make test-reference`, with the names of some models or for all:

    python -m tests.reference.make_tiny_models [NAME...]
"""

import argparse
import importlib
from pathlib import Path

from tests.reference.tiny_model import TinyModel
from tests.support.paths import TINY_MODELS

MODELS: dict[str, TinyModel] = {
    name: model
    for file in sorted((Path(__file__).parent / "families").glob("*.py"))
    for name, model in importlib.import_module(
        f"tests.reference.families.{file.stem}"
    ).MODELS.items()
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(MODELS))
    for name in parser.parse_args().names or MODELS:
        if name not in MODELS:
            parser.error(f"no family describes the model {name}")
        MODELS[name].write(TINY_MODELS / name)


if __name__ == "__main__":
    main()
