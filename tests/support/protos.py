"""Python modules for the project's .proto files, generated when this is first imported."""

import importlib
import subprocess
import sys
import tempfile
from typing import Any

from tests.support.paths import ROOT


def _generate() -> dict[str, Any]:
    """Imports each generated module, and returns them by file name."""
    source = ROOT / "protos"
    files = sorted(source.glob("lockstep/**/*.proto"))
    with tempfile.TemporaryDirectory() as out:
        flags = [
            f"-I{source}",
            f"--python_out={out}",
            f"--grpc_python_out={out}",
        ]
        # In this process its Protobuf would share statics with the one that libtorch loads.
        subprocess.run([sys.executable, "-m", "grpc_tools.protoc", *flags, *files], check=True)
        names = [
            ".".join(file.relative_to(source).with_suffix("").parts) + suffix
            for file in files
            for suffix in ("_pb2", "_pb2_grpc")
        ]
        sys.path.insert(0, out)
        try:
            # That is the built package where pytest has it. It lacks the workers' protocol.
            package = importlib.import_module("lockstep")
            package.__path__ = [*package.__path__, f"{out}/lockstep"]
            return {name.rpartition(".")[2]: importlib.import_module(name) for name in names}
        finally:
            sys.path.remove(out)


_MODULES = _generate()
backend_pb2 = _MODULES["backend_pb2"]
backend_pb2_grpc = _MODULES["backend_pb2_grpc"]
text_model_pb2 = _MODULES["text_model_pb2"]
text_model_pb2_grpc = _MODULES["text_model_pb2_grpc"]
worker_pb2 = _MODULES["worker_pb2"]
worker_pb2_grpc = _MODULES["worker_pb2_grpc"]
