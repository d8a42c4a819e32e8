"""A real etcd, kube-apiserver and kube-controller-manager on loopback."""

import base64
import json
import secrets
import ssl
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from http.client import HTTPSConnection
from pathlib import Path
from typing import Any

from tests.helm.chart import CHART, Object, helm, parse, tool
from tests.support.certificates import make_certificate
from tests.support.cluster import HANG_GUARD, free_ports, wait_until

CUSTOM_RESOURCES = Path(__file__).with_name("custom_resources.yaml")
DEFINITIONS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
GROUPS = {
    "deployments": "apps/v1",
    "statefulsets": "apps/v1",
    "leaderworkersets": "leaderworkerset.x-k8s.io/v1",
}


class ApiError(Exception):
    """Holds the server's answer."""


class Api:
    """An administrator's client."""

    def __init__(self, folder: Path, port: int, certificate: Path) -> None:
        self.token = secrets.token_hex(16)
        self.kubeconfig = folder / "kubeconfig"
        server = {"server": f"https://127.0.0.1:{port}", "certificate-authority": str(certificate)}
        config = {
            "clusters": [{"name": "test", "cluster": server}],
            "users": [{"name": "test", "user": {"token": self.token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        self.kubeconfig.write_text(json.dumps(config))
        trust = ssl.create_default_context(cafile=certificate)
        self.connection = HTTPSConnection("127.0.0.1", port, timeout=HANG_GUARD, context=trust)

    def call(self, method: str, path: str, body: Object | None = None) -> Any:
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": kind}
        self.connection.request(method, path, json.dumps(body) if body else None, headers)
        response = self.connection.getresponse()
        text = response.read().decode()
        if response.status >= 300:
            raise ApiError(f"{method} {path}: {text}")
        return json.loads(text) if text.startswith("{") else text

    def is_ready(self) -> bool:
        try:
            return bool(self.call("GET", "/readyz") == "ok")
        except (ApiError, OSError):
            self.connection.close()
            return False


class Namespace:
    """A new one that enforces the restricted Pod Security level, for the release `demo`."""

    def __init__(self, api: Api) -> None:
        self.api = api
        self.name = f"test-{secrets.token_hex(4)}"
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        api.call("POST", "/api/v1/namespaces", {"metadata": {"name": self.name, "labels": labels}})

    def call(self, method: str, path: str, body: Object | None = None) -> Any:
        """`path` is such as "pods" or "pods/NAME/status"."""
        group = GROUPS.get(path.split("/")[0])
        root = f"/apis/{group}" if group else "/api/v1"
        return self.api.call(method, f"{root}/namespaces/{self.name}/{path}", body)

    def all(self, plural: str) -> list[Object]:
        return list(self.call("GET", plural)["items"])

    def add_secret(self, name: str, entries: Mapping[str, str]) -> None:
        self.call("POST", "secrets", {"metadata": {"name": name}, "stringData": dict(entries)})

    def secret(self, name: str) -> dict[str, str]:
        entries = self.call("GET", f"secrets/{name}")["data"]
        return {key: base64.b64decode(value).decode() for key, value in entries.items()}

    def helm(self, *words: object, values: Object | None = None) -> str:
        return helm(*words, "-n", self.name, values=values, kubeconfig=self.api.kubeconfig)

    def deploy(self, values: Object, *flags: object) -> str:
        """Installs or upgrades the release, and returns its notes."""
        # The server checks every field itself, which spares Helm the reading of its schemas.
        checks = ("--server-side=true", "--disable-openapi-validation")
        return self.helm("upgrade", "--install", "demo", CHART, *checks, *flags, values=values)

    def test_pod(self) -> Object:
        (pod,) = parse(self.helm("get", "hooks", "demo"))
        return pod


@contextmanager
def _running(
    folder: Path, name: str, flags: Mapping[str, object]
) -> Iterator[subprocess.Popen[bytes]]:
    words = [tool(name), *(f"--{flag}={value}" for flag, value in flags.items())]
    with (
        (folder / f"{name}.log").open("wb") as log,
        subprocess.Popen(words, stdout=log, stderr=log, cwd=folder, env={}) as process,
    ):
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def control_plane(folder: Path) -> Iterator[Api]:
    """Its controllers make the pods of Deployments and StatefulSets. Logs go into `folder`."""
    client_port, peer_port, port = free_ports(3)
    store = f"http://127.0.0.1:{client_port}"
    certificate, key = make_certificate(folder, "server")
    api = Api(folder, port, certificate)
    (folder / "tokens.csv").write_text(f"{api.token},admin,1,system:masters\n")
    etcd = {
        "listen-client-urls": store,
        "advertise-client-urls": store,
        "listen-peer-urls": f"http://127.0.0.1:{peer_port}",
        "unsafe-no-fsync": "true",
    }
    apiserver = {
        "etcd-servers": store,
        "bind-address": "127.0.0.1",
        "advertise-address": "127.0.0.1",
        "secure-port": port,
        "endpoint-reconciler-type": "none",
        "service-cluster-ip-range": "10.96.0.0/16",
        "tls-cert-file": certificate,
        "tls-private-key-file": key,
        "service-account-key-file": certificate,
        "service-account-signing-key-file": key,
        "service-account-issuer": "https://127.0.0.1",
        "token-auth-file": "tokens.csv",
        "authorization-mode": "RBAC",
    }
    controllers = {
        "kubeconfig": api.kubeconfig,
        "controllers": "deployment,replicaset,statefulset",
        "leader-elect": "false",
        "secure-port": 0,
        "kube-api-qps": 200,
    }
    with _running(folder, "etcd", etcd), _running(folder, "kube-apiserver", apiserver) as server:
        wait_until(lambda: server.poll() is not None or api.is_ready(), "the API server is ready")
        assert server.poll() is None, (folder / "kube-apiserver.log").read_text()
        for definition in parse(CUSTOM_RESOURCES.read_text()):
            api.call("POST", DEFINITIONS, definition)
        with _running(folder, "kube-controller-manager", controllers):
            yield api
        api.connection.close()
