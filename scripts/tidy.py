"""Runs clang-tidy on C++ files, many to a translation unit.

clang-tidy spends nearly all its time walking library headers, and walks them anew for each
translation unit. So files are included together in one, unless their private names clash.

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
MAX_FILES_PER_UNIT = 32
# Only a build with the CUDA toolkit compiles what is under folders of these names.
CUDA_FOLDERS = frozenset({"cuda", "gpu", "simulator"})

# What formatted code declares at the left margin: a type (but not a specialization), a macro,
# a function or a variable.
DECLARED_NAME = re.compile(
    r"^(?:(?:class|struct|enum(?: class)?|#define) (\w+)\b(?!<)"
    r"|(?!namespace|using)[\w\[][^=(\n]*[ *&](\w+)(?:\(|\{|\[| =|;))",
    re.MULTILINE,
)
ALIAS = re.compile(r"^using (\w+) =\s*(.*)", re.MULTILINE)
INCLUDED_SOURCE = re.compile(r'^#include "(.+)"$', re.MULTILINE)
FINDING = re.compile(r"^(/[^:\n]+)(:\d+:\d+: (?:fatal )?error: .*)$", re.MULTILINE)


def preprocessor_flags(command: str) -> list[str]:
    """The flags of a compiler's command line that decide what the code means, a word each."""
    words = shlex.split(command.replace(" -isystem ", " -isystem"))
    return [word for word in words if word.startswith(("-D", "-I", "-isystem", "-std="))]


@dataclass
class Source:
    """A .cc file, and what decides the files that it can be linted with."""

    path: Path
    flags: list[str]
    # By name, its declaration. Two files may repeat a declaration only if it is an alias.
    names: dict[str, str]
    solitary: bool

    @classmethod
    def read(cls, path: Path, command: str) -> "Source":
        text = path.read_text("utf-8")
        names = {a or b: str(path) for a, b in DECLARED_NAME.findall(text)}
        names.update(ALIAS.findall(text))
        # Highway compiles a file once for each instruction set, by including it again.
        return cls(path, preprocessor_flags(command), names, solitary="HWY_TARGET_INCLUDE" in text)

    def can_join(self, other: "Source") -> bool:
        if self.solitary or other.solitary:
            return False
        return all(other.names.get(name, mine) == mine for name, mine in self.names.items())


@dataclass(frozen=True, order=True)
class Finding:
    path: Path
    message: str

    @property
    def is_compile_error(self) -> bool:
        return "[clang-diagnostic-error]" in self.message


def group_into_units(sources: list[Source]) -> list[list[Source]]:
    units: list[list[Source]] = []
    for source in sources:
        for unit in units:
            if len(unit) < MAX_FILES_PER_UNIT and all(map(source.can_join, unit)):
                unit.append(source)
                break
        else:
            units.append([source])
    return units


def parse_findings(output: str) -> Iterator[Finding]:
    for path, message in FINDING.findall(output):
        # Headers are reached through the links under the build's include/.
        yield Finding(Path(path).resolve(), message)


def run_clang_tidy(unit: list[Source]) -> set[Finding]:
    flags = dict.fromkeys(flag for source in unit for flag in source.flags)
    with tempfile.NamedTemporaryFile("w", suffix=".cc") as joined:
        joined.writelines(f'#include "{source.path}"  // NOLINT\n' for source in unit)
        joined.flush()
        command = ["clang-tidy-19", "--quiet", f"--config-file={ROOT / '.clang-tidy'}", joined.name]
        command += ["--", "-ferror-limit=0", *flags]
        result = subprocess.run(
            command, capture_output=True, text=True, errors="replace", check=False
        )
    findings = set(parse_findings(result.stdout))
    if result.returncode != 0 and not findings:
        raise SystemExit(f"clang-tidy failed on {unit[0].path}:\n{result.stdout}{result.stderr}")
    return findings


def lint_unit(unit: list[Source]) -> set[Finding]:
    findings = run_clang_tidy(unit)
    broken = {finding.path for finding in findings if finding.is_compile_error}
    if not broken or len(unit) == 1:
        return findings
    # A clash that the names did not foretell: part the files that it broke from the rest.
    parted = [source for source in unit if source.path in broken]
    if len(parted) in (0, len(unit)):
        parted = unit[len(unit) // 2 :]
    print(f"clang-tidy: {parted[0].path} does not compile beside others; splitting", flush=True)
    return lint_unit(parted) | lint_unit([source for source in unit if source not in parted])


def needs_cuda(path: Path) -> bool:
    return not CUDA_FOLDERS.isdisjoint(path.relative_to(ROOT).parent.parts)


def compiled_files(file: Path) -> list[Path]:
    """The file itself, or the sources that CMake has joined in it."""
    if file.parent.name != "Unity":
        return [file]
    return [Path(name) for name in INCLUDED_SOURCE.findall(file.read_text("utf-8"))]


def read_sources(build: Path, paths: set[Path]) -> list[Source]:
    entries = json.loads((build / "compile_commands.json").read_text("utf-8"))
    commands = {
        path.resolve(): entry["command"]
        for entry in entries
        for path in compiled_files(Path(entry["file"]))
    }
    wanted = sorted(path for path in paths if path.suffix == ".cc")
    if not any(path.suffix == ".cu" for path in commands):
        for_cuda = [path for path in wanted if path not in commands and needs_cuda(path)]
        if for_cuda:
            print(f"clang-tidy: {build} has no CUDA, so {len(for_cuda)} files are left out")
        wanted = [path for path in wanted if path not in for_cuda]
    if missing := [str(path) for path in wanted if path not in commands]:
        raise SystemExit(f"no target in {build} compiles {', '.join(missing)}")
    return [Source.read(path, commands[path]) for path in wanted]


def main(build: str, *files: str) -> int:
    paths = {Path(file).resolve() for file in files}
    sources = read_sources(Path(build), paths)
    units = sorted(group_into_units(sources), key=len, reverse=True)
    print(f"clang-tidy: {len(sources)} files in {len(units)} units", flush=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        findings = set[Finding]().union(*pool.map(lint_unit, units))
    reported = sorted(f for f in findings if f.path in paths or f.is_compile_error)
    for finding in reported:
        print(os.path.relpath(finding.path) + finding.message)
    return 1 if reported else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
