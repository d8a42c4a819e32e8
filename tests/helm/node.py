"""A small kubelet and cluster DNS, which run a namespace's pods as local processes.

Each pod has its own network, processes, host name and read-only root, with the build's `lockstep`
in place of the image. The pods share a bridge that leads nowhere else. Resources and network
policies are not enforced, and probes run at each sync and not by their periods.
"""

import itertools
import re
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import psutil
import pytest

from tests.helm.chart import Object, matches, tool
from tests.helm.control_plane import Namespace
from tests.support.cluster import HANG_GUARD
from tests.support.paths import LOCKSTEP

SUBNET = "10.244.0"


class Network:
    """A network namespace, which lasts as long as its holder's standard input."""

    def __init__(self, *unshare: str) -> None:
        self.holder = subprocess.Popen(
            [*unshare, "--net", "sh", "-c", "ip link set lo up && echo && exec cat"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert self.holder.stdout is not None
        if not self.holder.stdout.readline():
            self.close()
            pytest.skip("this system lets the tests make no network namespace")
        self.enter = ["nsenter", f"-t{self.holder.pid}", "-U", "-n", "--preserve-credentials"]

    def configure(self, *commands: str) -> None:
        batch = "\n".join(commands)
        subprocess.run([*self.enter, "ip", "-batch", "-"], input=batch, text=True, check=True)

    def close(self) -> None:
        self.holder.communicate()


class Pod:
    def __init__(self, node: "Node", manifest: Object, number: int) -> None:
        self.manifest = manifest
        self.name: str = manifest["metadata"]["name"]
        self.ip = f"{SUBNET}.{number}"
        self.ready = False
        self.exits: list[int] = []
        self.stopping = False
        self._node = node
        self._folder = node.folder / f"{number}-{self.name}"
        self._folder.mkdir()
        (self._container,) = manifest["spec"]["containers"]
        self._network = Network(*node.network.enter, "unshare")
        node.network.configure(
            f"link add pod{number} type veth peer name eth0 netns {self._network.holder.pid}",
            f"link set pod{number} master pods up",
        )
        self._network.configure(f"address add {self.ip}/24 dev eth0", "link set eth0 up")
        # With ::1, gRPC would wait for an IPv6 address from a name server, and there is none.
        self._network.configure("address flush dev lo to ::/0")
        self._process: subprocess.Popen[bytes] | None = None

    @property
    def log(self) -> str:
        return (self._folder / "log").read_text(errors="replace")

    @property
    def running(self) -> bool:
        return self._process is not None

    def has_label(self, name: str, value: str) -> bool:
        return matches({name: value}, self.manifest)

    def start(self) -> None:
        spec = self.manifest["spec"]
        environment = dict(self._environment())
        arguments = [
            re.sub(r"\$\((\w+)\)", lambda name: environment.get(name[1], name[0]), argument)
            for argument in self._container["args"]
        ]
        user = spec["securityContext"]
        sandbox: list[object] = [tool("bwrap"), "--unshare-user", "--unshare-pid", "--unshare-ipc"]
        sandbox += ["--as-pid-1", "--die-with-parent", "--proc", "/proc", "--dev", "/dev"]
        sandbox += ["--unshare-uts", "--hostname", self.name, "--chdir", "/", "--clearenv"]
        sandbox += ["--uid", user["runAsUser"], "--gid", user["runAsGroup"]]
        for path in ("/usr", "/lib", "/lib64", "/sys", "/etc/ld.so.cache", "/etc/alternatives"):
            sandbox += ["--ro-bind-try", path, path]
        for name in ("hosts", "host.conf"):
            sandbox += ["--ro-bind", self._node.folder / name, f"/etc/{name}"]
        for mount in self._container.get("volumeMounts", []):
            how = "--ro-bind" if mount.get("readOnly") else "--bind"
            sandbox += [how, self._volume(mount["name"]), mount["mountPath"]]
        for name, value in environment.items():
            sandbox += ["--setenv", name, value]
        sandbox += ["--ro-bind", LOCKSTEP, "/lockstep", "--remount-ro", "/", "/lockstep"]
        with (self._folder / "log").open("ab") as log:
            command = [*self._network.enter, *map(str, sandbox), *arguments]
            self._process = subprocess.Popen(command, stdout=log, stderr=log)

    def send(self, number: signal.Signals) -> None:
        """Signals the container's first process."""
        if self._process is not None:
            with suppress(psutil.NoSuchProcess):
                for child in psutil.Process(self._process.pid).children():
                    child.send_signal(number)

    def reap(self) -> None:
        if self._process is not None and self._process.poll() is not None:
            self.exits.append(self._process.returncode)
            self._process = None

    def get(self, path: str, port: str = "http", scheme: str = "HTTP", *more: str) -> str | None:
        """The body of an answer that is no error. Like a kubelet, it checks no certificate."""
        (number,) = (it["containerPort"] for it in self._container["ports"] if it["name"] == port)
        curl = ["curl", "-qsfk", "--noproxy", "*", "--max-time", str(HANG_GUARD), *more]
        url = f"{scheme.lower()}://{self.ip}:{number}{path}"
        result = subprocess.run(
            [*self._node.network.enter, *curl, url], capture_output=True, text=True
        )
        return result.stdout if result.returncode == 0 else None

    def passes(self, probe: str) -> bool:
        if f"{probe}Probe" not in self._container:
            return True
        request = self._container[f"{probe}Probe"]["httpGet"]
        return self.get(request["path"], request["port"], request["scheme"]) is not None

    def close(self) -> None:
        if self._process is not None:
            self.send(signal.SIGKILL)
            self._process.kill()
            self._process.wait()
        self._network.close()
        print(f"--- {self.name}, exits {self.exits}\n{self.log}")  # pytest shows it on a failure.

    def _fields(self) -> dict[str, str]:
        """What the downward API offers, by path."""
        return {"metadata.name": self.name} | {
            f"metadata.{kind}['{key}']": value
            for kind in ("labels", "annotations")
            for key, value in self.manifest["metadata"].get(kind, {}).items()
        }

    def _environment(self) -> Iterator[tuple[str, str]]:
        for variable in self._container.get("env", []):
            match variable.get("valueFrom"):
                case {"fieldRef": {"fieldPath": path}}:
                    yield variable["name"], self._fields()[path]
                case {"secretKeyRef": {"name": name, "key": key}}:
                    yield variable["name"], self._node.namespace.secret(name)[key]
                case _:
                    yield variable["name"], variable["value"]

    def _volume(self, name: str) -> Path:
        files: Mapping[str, str] = {}
        match next(it for it in self.manifest["spec"]["volumes"] if it["name"] == name):
            case {"persistentVolumeClaim": {"claimName": claim}}:
                return self._node.claims[claim]
            case {"downwardAPI": {"items": items}}:
                files = {it["path"]: self._fields()[it["fieldRef"]["fieldPath"]] for it in items}
            case {"secret": source}:
                files = self._node.namespace.secret(source["secretName"])
                if "items" in source:
                    files = {item["path"]: files[item["key"]] for item in source["items"]}
            case other:
                assert "emptyDir" in other
        folder = self._folder / name
        folder.mkdir(exist_ok=True)
        for file, content in files.items():
            (folder / file).write_text(content)
        return folder


class Node:
    """`claims` has the folder behind each PersistentVolumeClaim."""

    def __init__(self, namespace: Namespace, folder: Path, claims: Mapping[str, Path]) -> None:
        self.namespace = namespace
        self.folder = folder
        self.claims = claims
        self.pods: dict[str, Pod] = {}  # By name.
        self.deleted: list[Pod] = []
        self._numbers = itertools.count(2)
        self._hosts = ""
        (folder / "host.conf").write_text("multi on\n")
        (folder / "hosts").touch()
        self.network = Network("unshare", "--user", "--map-root-user")
        self.network.configure(
            "link add pods type bridge", f"address add {SUBNET}.1/24 dev pods", "link set pods up"
        )

    def close(self) -> None:
        for pod in self.pods.values():
            pod.close()
        self.network.close()

    def run_until(self, condition: Callable[[], object], what: str) -> None:
        deadline = time.monotonic() + HANG_GUARD
        while True:
            self._sync()
            if condition():
                return
            assert time.monotonic() < deadline, f"gave up waiting until {what}"
            time.sleep(0.1)

    def component(self, name: str) -> list[Pod]:
        return [
            it for it in self.pods.values() if it.has_label("app.kubernetes.io/component", name)
        ]

    def _sync(self) -> None:
        for manifest in self.namespace.all("pods"):
            name = manifest["metadata"]["name"]
            if name not in self.pods:
                binding = {"metadata": {"name": name}, "target": {"name": "node"}}
                self.namespace.call("POST", f"pods/{name}/binding", binding)
                self.pods[name] = Pod(self, manifest, next(self._numbers))
            self.pods[name].manifest = manifest
        self._publish_names()
        for pod in list(self.pods.values()):
            pod.reap()
            if "deletionTimestamp" in pod.manifest["metadata"]:
                self._stop(pod)
            else:
                self._keep_running(pod)

    def _keep_running(self, pod: Pod) -> None:
        if pod.has_label("test", "broken") and pod.exits:
            return  # As in a long back-off.
        assert len(pod.exits) < 5, f"{pod.name} keeps exiting"
        if not pod.running and (not pod.exits or pod.manifest["spec"]["restartPolicy"] == "Always"):
            pod.start()
        ready = pod.running and pod.passes("readiness")
        if ready != pod.ready:
            pod.ready = ready
            now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
            condition = {"type": "Ready", "status": str(ready), "lastTransitionTime": now}
            status = {"phase": "Running", "conditions": [condition]}
            self.namespace.call("PATCH", f"pods/{pod.name}/status", {"status": status})

    def _stop(self, pod: Pod) -> None:
        pod.ready = False
        # A container's first process loses a signal that comes before its handler.
        if not pod.stopping and pod.running and pod.passes("liveness"):
            pod.stopping = True
            pod.send(signal.SIGTERM)
        if not pod.running:
            self.namespace.call("DELETE", f"pods/{pod.name}?gracePeriodSeconds=0")
            self.deleted.append(self.pods.pop(pod.name))
            pod.close()

    def _publish_names(self) -> None:
        """With no proxy here, a Service's name leads straight to its pods, headless or not."""
        lines = ["127.0.0.1 localhost", *(f"{pod.ip} {pod.name}" for pod in self.pods.values())]
        for service, pod in itertools.product(self.namespace.all("services"), self.pods.values()):
            name, spec = service["metadata"]["name"], service["spec"]
            if matches(spec["selector"], pod.manifest) and (
                pod.ready or spec.get("publishNotReadyAddresses")
            ):
                hosts = [f"{name}.{self.namespace.name}"]
                if pod.manifest["spec"].get("subdomain") == name:
                    hosts.append(f"{pod.manifest['spec']['hostname']}.{hosts[0]}")
                endings = ("", ".svc", ".svc.cluster.local")
                lines += [f"{pod.ip} {host}{ending}" for host in hosts for ending in endings]
        text = "\n".join(lines) + "\n"
        if text != self._hosts:
            # Pods hold this very file, and must never find it empty.
            self._hosts = text
            with (self.folder / "hosts").open("r+") as file:
                file.write(text)
                file.truncate()
