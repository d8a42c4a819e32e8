"""Runs Helm on the chart."""

import os
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pytest
import yaml

from tests.support.cluster import HANG_GUARD
from tests.support.paths import ROOT

CHART = ROOT / "helm" / "lockstep"
EXAMPLES = CHART / "examples"

Object = dict[str, Any]  # Of the Kubernetes API.


class HelmError(Exception):
    """Holds what Helm printed."""


def tool(name: str) -> str:
    """The program that scripts/setup installed, or else the system's. Skips the test without it."""
    found = shutil.which(name, path=ROOT / ".cache/kubernetes/bin") or shutil.which(name)
    if found is None:
        pytest.skip(f"{name} is not installed")
    return found


def helm(*words: object, values: Object | None = None, kubeconfig: Path = Path(os.devnull)) -> str:
    """It has none of the developer's settings, and so reaches none of their clusters."""
    result = subprocess.run(
        [tool("helm"), *map(str, words), *(["--values", "-"] if values else [])],
        input=yaml.safe_dump(values),
        env={"KUBECONFIG": str(kubeconfig), "HOME": str(kubeconfig.parent)},
        capture_output=True,
        text=True,
        timeout=HANG_GUARD,
    )
    if result.returncode != 0:
        raise HelmError(result.stdout + result.stderr)
    return str(result.stdout)


def parse(manifests: str) -> list[Object]:
    return [found for found in yaml.load_all(manifests, yaml.CSafeLoader) if found]


def render(
    values: Object, *flags: object, release: str = "demo", chart: Path = CHART
) -> list[Object]:
    return parse(helm("template", release, chart, *flags, values=values))


def of_kind(objects: list[Object], kind: str) -> list[Object]:
    return [found for found in objects if found["kind"] == kind]


def matches(selector: Mapping[str, str], target: Object) -> bool:
    return bool(selector.items() <= target["metadata"].get("labels", {}).items())
