"""The files of deploy/, by promtool and against each other."""

import re
import subprocess
from pathlib import Path

import yaml

from tests.deploy.files import DEPLOY, alerts, read_yaml
from tests.support.paths import ROOT

CASES = Path(__file__).with_name("alert_cases.yaml")


def promtool(*words):
    done = subprocess.run(["promtool", *words], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_promtool_accepts_the_configuration_and_its_rules():
    promtool("check", "config", DEPLOY / "prometheus/prometheus.yaml")


def test_the_alerts_fire_in_their_cases_alone():
    promtool("test", "rules", CASES)


def test_each_alert_has_a_case_that_fires_and_a_section_in_the_manual():
    cases = yaml.safe_load(CASES.read_text())["tests"]
    checks = [check for case in cases for check in case["alert_rule_test"]]
    assert {check["alertname"] for check in checks if "exp_alerts" in check} == set(alerts())
    manual = (ROOT / "docs/operations.md").read_text()
    assert re.findall(r"^### (Lockstep\w+)$", manual, re.MULTILINE) == list(alerts())


def test_compose_publishes_on_loopback_and_mounts_files_that_exist():
    services = read_yaml("compose.yaml")["services"].values()
    ports = [port for service in services for port in service.get("ports", [])]
    assert ports and all(port.startswith("127.0.0.1:") for port in ports)
    sources = [volume.split(":")[0] for service in services for volume in service["volumes"]]
    files = [DEPLOY / source for source in sources if source.startswith(".")]
    assert files and all(file.is_file() for file in files)


def test_compose_calls_the_ports_that_its_services_open():
    config = read_yaml("config/cluster.yaml")
    router = read_yaml("compose.yaml")["services"]["router"]

    def port(address):
        return int(address.rpartition(":")[2])

    assert port(router["command"][-1]) == port(config["worker"]["listen"])
    assert set(map(port, router["ports"])) == {port(config["router"][k]) for k in ("grpc", "http")}
    (job,) = read_yaml("prometheus/prometheus.yaml")["scrape_configs"]
    (discovery,) = job["dns_sd_configs"]
    assert {port(config[name]["http"]) for name in discovery["names"]} == {discovery["port"]}


def test_images_are_tagged_with_the_version_of_the_project():
    version = re.search(r"project\(Lockstep VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())
    files = [DEPLOY / "compose.yaml", *DEPLOY.glob("images/*"), ROOT / "docs/deployment.md"]
    text = "".join(file.read_text() for file in files)
    assert set(re.findall(r"lockstep:([\d.]+)-", text)) == {version[1]}


def test_an_image_build_gets_every_folder_that_cmake_reads():
    folders = re.findall(r"^add_subdirectory\((\w+)\)", (ROOT / "CMakeLists.txt").read_text(), re.M)
    assert folders
    assert {f"!{folder}" for folder in folders} <= set((ROOT / ".dockerignore").read_text().split())
