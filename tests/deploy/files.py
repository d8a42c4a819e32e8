"""Reads the files of deploy/."""

import json
from typing import Any

import yaml

from tests.support.paths import ROOT

DEPLOY = ROOT / "deploy"


def read_yaml(name: str) -> Any:
    return yaml.safe_load((DEPLOY / name).read_text())


def rules() -> list[dict[str, Any]]:
    """The alerting and the recording rules."""
    groups = read_yaml("prometheus/alerts.yaml")["groups"]
    return [rule for group in groups for rule in group["rules"]]


def alerts() -> dict[str, str]:
    """Each alert's expression, by its name."""
    return {rule["alert"]: rule["expr"] for rule in rules() if "alert" in rule}


def dashboard() -> Any:
    return json.loads((DEPLOY / "grafana/dashboard.json").read_text())
