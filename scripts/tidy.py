"""Runs clang-tidy on C++ files, many to a translation unit.

Parsing library headers is much of its time, so files are included together as the build joins them.

usage: tidy.py BUILD_DIR FILE...
"""

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
# The names of the folders that only a build with CUDA, or with ATen, compiles.
OPTIONAL_FOLDERS = {"CUDA": {"cuda", "gpu", "simulator"}, "ATen": {"torch"}}

INCLUDED_SOURCE = re.compile(r'^#include "(.+)"$', re.MULTILINE)
FINDING = re.compile(r"^(/[^:\n]+)(:\d+:\d+: (?:fatal )?error: .*)$", re.MULTILINE)


def preprocessor_flags(command: str) -> list[str]:
    """The flags of a compiler's command line that decide what the code means, a word each."""
    words = shlex.split(command.replace(" -isystem ", " -isystem"))
    return [word for word in words if word.startswith(("-D", "-I", "-isystem", "-std="))]


@dataclass
class Unit:
    """Sources that compile together."""

    paths: list[Path]
    flags: list[str]


@dataclass(frozen=True, order=True)
class Finding:
    path: Path
    message: str

    @property
    def is_compile_error(self) -> bool:
        return "[clang-diagnostic-error]" in self.message


def parse_findings(output: str) -> Iterator[Finding]:
    for path, message in FINDING.findall(output):
        # Headers are reached through the links under the build's include/.
        yield Finding(Path(path).resolve(), message)


def run_clang_tidy(unit: Unit) -> set[Finding]:
    with tempfile.NamedTemporaryFile("w", suffix=".cc") as joined:
        joined.writelines(f'#include "{path}"  // NOLINT\n' for path in unit.paths)
        joined.flush()
        command = ["clang-tidy-22", "--quiet", f"--config-file={ROOT / '.clang-tidy'}", joined.name]
        command += ["--", "-ferror-limit=0", *unit.flags]
        result = subprocess.run(
            command, capture_output=True, text=True, errors="replace", check=False
        )
    findings = set(parse_findings(result.stdout))
    if result.returncode != 0 and not findings:
        raise SystemExit(f"clang-tidy failed on {unit.paths[0]}:\n{result.stdout}{result.stderr}")
    if any(lies_in(path, OPTIONAL_FOLDERS["ATen"]) for path in unit.paths):
        # In C++20, clang faults some templates of libtorch 1.13 that we never use, and goes on.
        return {f for f in findings if f.path.is_relative_to(ROOT) or "fatal" in f.message}
    return findings


def lies_in(path: Path, folders: set[str]) -> bool:
    return path.is_relative_to(ROOT) and not folders.isdisjoint(path.relative_to(ROOT).parent.parts)


def compiled_files(file: Path) -> list[Path]:
    """The file itself, or the sources that CMake has joined in it."""
    if file.parent.name != "Unity":
        return [file]
    return [Path(name) for name in INCLUDED_SOURCE.findall(file.read_text("utf-8"))]


def read_units(build: Path, paths: set[Path]) -> list[Unit]:
    """The build's units, cut down to the .cc files among `paths`."""
    entries = json.loads((build / "compile_commands.json").read_text("utf-8"))
    missing = {path for path in paths if path.suffix == ".cc"}
    units = []
    compiled: list[Path] = []
    for entry in entries:
        files = [path.resolve() for path in compiled_files(Path(entry["file"]))]
        compiled += files
        if wanted := [path for path in files if path in missing]:
            units.append(Unit(wanted, preprocessor_flags(entry["command"])))
            missing.difference_update(wanted)
    for feature, folders in OPTIONAL_FOLDERS.items():
        left_out = {path for path in missing if lies_in(path, folders)}
        if left_out and not any(lies_in(path, folders) for path in compiled):
            print(f"clang-tidy: {build} has no {feature}, so {len(left_out)} files are left out")
            missing -= left_out
    if missing:
        raise SystemExit(f"no target in {build} compiles {', '.join(map(str, sorted(missing)))}")
    return units


def main(build: str, *files: str) -> int:
    paths = {Path(file).resolve() for file in files}
    units = sorted(read_units(Path(build), paths), key=lambda unit: -len(unit.paths))
    count = sum(len(unit.paths) for unit in units)
    print(f"clang-tidy: {count} files in {len(units)} units", flush=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        findings = set[Finding]().union(*pool.map(run_clang_tidy, units))
    reported = sorted(f for f in findings if f.path in paths or f.is_compile_error)
    for finding in reported:
        print(os.path.relpath(finding.path) + finding.message)
    return 1 if reported else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
