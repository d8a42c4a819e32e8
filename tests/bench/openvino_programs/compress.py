"""Copies an exported model, with its weights quantized: SOURCE TARGET int8|int4 GROUP."""

import shutil
import sys
from pathlib import Path

import nncf
import openvino

MODEL = "openvino_model.xml"


def main() -> None:
    source, target = map(Path, sys.argv[1:3])
    mode = nncf.CompressWeightsMode(f"{sys.argv[3]}_sym")
    model = nncf.compress_weights(
        openvino.Core().read_model(source / MODEL), mode=mode, group_size=int(sys.argv[4])
    )
    shutil.copytree(source, target, ignore=shutil.ignore_patterns("openvino_model.*"))
    openvino.save_model(model, target / MODEL, compress_to_fp16=False)


if __name__ == "__main__":
    main()
