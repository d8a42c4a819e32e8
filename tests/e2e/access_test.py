"""Keys and TLS on both fronts, and what the logs may not hold."""

import ssl

import grpc
import httpx2
import openai
import pytest

from tests.support import cluster
from tests.support.certificates import make_certificate
from tests.support.checkpoints import TINY
from tests.support.cluster import HANG_GUARD, is_serving, start_serve
from tests.support.lifecycle import failure, run
from tests.support.protos import backend_pb2, text_model_pb2
from tests.support.text_models import tiny_text_model

# Everything that no log may hold has this in it.
SECRET = "s3cr3t"
USER, OTHER_USER, ADMIN, WRONG = (f"{who}-{SECRET}" for who in ("ann", "bo+/=", "root", "eve"))
MESSAGES = [{"role": "user", "content": SECRET}]
BRIEF = {"max_tokens": 2, "stop_strings": [SECRET]}
EVERYWHERE = ("--grpc", "0.0.0.0:0", "--http", "0.0.0.0:0")

USER_CALLS = {
    "Generate": {"prompt": SECRET, "options": BRIEF},
    "Chat": {"messages": MESSAGES, "options": BRIEF},
    "Classify": {"prompts": [SECRET]},
    "BatchGenerate": {"prompts": [SECRET], "options": BRIEF},
    "InspectAttention": {"prompt": SECRET},
    "Tokenize": {"prompt": SECRET},
    "Detokenize": {"ids": [5]},
    "Info": {},
    "Metrics": {},
    "ListBackends": {},
    "ListModels": {},
}
# With the status that an administrator gets. None of them changes anything.
ADMIN_CALLS = {
    "LoadModel": ({"path": "tiny"}, "OK"),
    "Discover": ({"path": "absent"}, "NOT_FOUND"),
    "Close": ({"model": "absent"}, "NOT_FOUND"),
}
ROUTES = {
    "/v1/models": None,
    "/v1/models/tiny": None,
    "/v1/completions": {"prompt": SECRET, "max_tokens": 2},
    "/v1/chat/completions": {"messages": MESSAGES, "max_tokens": 2, "stream": True},
    "/tokenize": {"prompt": SECRET},
    "/detokenize": {"tokens": [5]},
}
METHODS = {
    method.name: (module, method)
    for module in (text_model_pb2, backend_pb2)
    for service in module.DESCRIPTOR.services_by_name.values()
    for method in service.methods
}


def status_of(server, name, fields, key=None, scheme="Bearer"):
    module, method = METHODS[name]
    call = getattr(server.backend if module is backend_pb2 else server.text_model, name)
    request = getattr(module, method.input_type.name)(**fields)
    metadata = [("authorization", f"{scheme} {key}")] if key else []
    try:
        reply = call(request, metadata=metadata, timeout=HANG_GUARD)
        if method.server_streaming:
            list(reply)
    except grpc.RpcError as error:
        return error.code().name
    return "OK"


def http_client(ca=None):
    verify = (
        ssl.create_default_context(cafile=ca) if ca else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    )
    return httpx2.Client(verify=verify, trust_env=False, timeout=HANG_GUARD)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("access")
    tiny_text_model(folder)
    make_certificate(folder, "ours")
    make_certificate(folder, "other")
    for file in folder.glob("ours.*"):  # As Notepad saves them.
        saved = file.read_bytes().replace(b"\n", b"\r\n")
        (folder / f"notepad{file.suffix}").write_bytes(b"\xef\xbb\xbf" + saved)
    (folder / "users").write_bytes(f"\ufeff{USER}\r\n\r\n  {OTHER_USER} \r\n".encode())
    return folder


@pytest.fixture(scope="module")
def server(files):
    """It has TLS and both kinds of key, and listens off loopback."""
    flags = ["--model-root", files, "--api-key-file", files / "users", "--log-level", "debug"]
    flags += ["--tls-cert", files / "notepad.crt", "--tls-key", files / "notepad.key"]
    # The file takes the place of the variable.
    env = {"LOCKSTEP_ADMIN_KEY": ADMIN, "LOCKSTEP_API_KEY": WRONG}
    with cluster.serve(
        files / "tiny", *EVERYWHERE, *flags, env=env, ca=files / "ours.crt"
    ) as server:
        yield server
    assert SECRET not in server.process.log
    assert " warning " not in server.process.log


def test_every_method_needs_a_key(server):
    assert METHODS.keys() == USER_CALLS.keys() | ADMIN_CALLS.keys()
    for name, fields in USER_CALLS.items():
        for key in (None, WRONG, USER[:-1], USER + "x"):
            assert status_of(server, name, fields, key) == "UNAUTHENTICATED", name
        for key in (USER, OTHER_USER, ADMIN):
            assert status_of(server, name, fields, key) == "OK", name
    assert status_of(server, "Info", {}, USER, "bearer") == "OK"
    assert status_of(server, "Info", {}, USER, "Basic") == "UNAUTHENTICATED"


def test_only_an_administrator_loads_closes_and_discovers(server):
    for name, (fields, granted) in ADMIN_CALLS.items():
        statuses = [status_of(server, name, fields, key) for key in (None, WRONG, USER, ADMIN)]
        assert statuses == ["UNAUTHENTICATED", "UNAUTHENTICATED", "PERMISSION_DENIED", granted]


def test_every_route_needs_a_key_but_the_probes(server, files):
    with http_client(files / "ours.crt") as client:
        for route, body in ROUTES.items():
            for key, status in [(None, 401), (WRONG, 401), (USER, 200), (ADMIN, 200)]:
                headers = {"authorization": f"Bearer {key}"} if key else {}
                method, url = "POST" if body else "GET", server.http_url + route
                reply = client.request(method, url, json=body, headers=headers)
                assert reply.status_code == status, (route, key)
                assert WRONG not in reply.text
        for route in ("/healthz", "/readyz"):
            assert client.get(server.http_url + route).status_code == 200
    assert is_serving(server.channel)


def test_the_openai_client_works_over_tls(server, files):
    def chat(key):
        with http_client(files / "ours.crt") as http:
            url = server.http_url + "/v1"
            client = openai.OpenAI(base_url=url, api_key=key, http_client=http, max_retries=0)
            return client.chat.completions.create(model="tiny", messages=MESSAGES, max_tokens=3)

    assert server.http_url.startswith("https://")
    assert chat(USER).usage.completion_tokens == 3
    with pytest.raises(openai.AuthenticationError):
        chat(WRONG)


def test_with_tls_neither_front_answers_in_the_clear(server):
    with cluster.open_channel(server.address) as channel, pytest.raises(grpc.RpcError):
        is_serving(channel)
    with http_client() as client, pytest.raises(httpx2.TransportError):
        client.get(server.http_url.replace("https:", "http:") + "/healthz")


def test_generate_takes_a_key_and_an_authority(server, files):
    def generate(*flags, **env):
        return run("generate", "--grpc", server.address, "--max-tokens", 2, *flags, SECRET, env=env)

    trust = ("--tls-ca", files / "ours.crt")
    assert generate(*trust, LOCKSTEP_API_KEY=USER).returncode == 0
    assert generate(*trust, "--api-key-file", files / "users").returncode == 0
    system = {"GRPC_DEFAULT_SSL_ROOTS_FILE_PATH": str(files / "ours.crt")}
    assert generate("--tls", LOCKSTEP_API_KEY=USER, **system).returncode == 0
    for result, fragment in [
        (generate(*trust), "LOCKSTEP_API_KEY"),
        (generate(*trust, LOCKSTEP_API_KEY=WRONG), "not valid"),
        (generate("--tls-ca", files / "other.crt", LOCKSTEP_API_KEY=USER), "TLS"),
        (generate(LOCKSTEP_API_KEY=USER), "TLS"),
    ]:
        assert (result.returncode, result.stdout) == (1, "")
        assert fragment in result.stderr
        assert SECRET not in result.stderr


def test_bad_requests_and_workers_keep_the_secrets_too(server, files):
    """The fixture reads the log, once it is complete."""
    too_long = {"prompt": SECRET * 200}
    assert status_of(server, "Generate", too_long, USER) == "INVALID_ARGUMENT"
    bad_role = {"messages": [{"role": SECRET, "content": SECRET}]}
    assert status_of(server, "Chat", bad_role, USER) == "INVALID_ARGUMENT"
    with http_client(files / "ours.crt") as client:
        url, headers = (
            f"{server.http_url}/v1/completions?key={USER}",
            {"authorization": f"Bearer {USER}"},
        )
        assert (
            client.post(url, content=f'{{"prompt": "{SECRET}', headers=headers).status_code == 400
        )
        assert client.post(url, json=too_long, headers=headers).status_code == 400
    (worker,) = server.process.workers()
    assert SECRET not in str([worker.cmdline(), worker.environ()])


@pytest.mark.parametrize(
    ("flags", "env", "key", "status", "warning"),
    [
        ((), {}, None, "OK", None),
        ((), {"LOCKSTEP_API_KEY": USER}, USER, "OK", None),
        ((), {"LOCKSTEP_ADMIN_KEY": ADMIN}, None, "PERMISSION_DENIED", None),
        (EVERYWHERE, {}, None, "PERMISSION_DENIED", "no API key"),
        (EVERYWHERE, {"LOCKSTEP_API_KEY": USER}, USER, "PERMISSION_DENIED", "unencrypted"),
    ],
)
def test_without_its_key_administration_is_for_loopback(files, flags, env, key, status, warning):
    with cluster.serve(files / "tiny", "--model-root", files, *flags, env=env) as server:
        assert status_of(server, "Info", {}, key) == "OK"
        for name, (fields, granted) in ADMIN_CALLS.items():
            assert status_of(server, name, fields, key) == (granted if status == "OK" else status)
        warnings = [line for line in server.process.lines if " warning " in line]
        assert [warning in line for line in warnings] == ([True, True] if warning else [])


def test_a_router_takes_keys_and_tls_too(files):
    flags = ("--tls-cert", files / "ours.crt", "--tls-key", files / "ours.key")
    flags += ("--admin-key-file", files / "users")
    how = {"env": {"LOCKSTEP_API_KEY": "plain"}, "ca": files / "ours.crt"}
    with (
        cluster.worker_group(TINY, 1) as group,
        cluster.router([group.address], *flags, **how) as server,
    ):
        statuses = [status_of(server, "Close", {}, key) for key in (None, "plain", USER)]
        assert statuses == ["UNAUTHENTICATED", "PERMISSION_DENIED", "OK"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "holds no key"),
        ("\ufeff\r\n \r\n", "holds no key"),
        (f"{USER}\nBearer {SECRET}", "line 2 cannot travel"),
        (f"{SECRET}é", "line 1 cannot travel"),
        (f"{SECRET}\rx-other:1", "line 1 cannot travel"),
        (SECRET * 200, "at most 1024"),
        (f"{USER}\n{ADMIN}", "also among the API keys"),
    ],
    ids=["empty", "blank", "space", "accent", "return", "long", "admin"],
)
def test_bad_keys_stop_the_server_and_are_not_shown(tmp_path, content, message):
    (tmp_path / "keys").write_bytes(content.encode())
    for flags, env in [
        (("--api-key-file", tmp_path / "keys"), {}),
        ((), {"LOCKSTEP_API_KEY": content}),
    ]:
        env["LOCKSTEP_ADMIN_KEY"] = ADMIN
        with start_serve(TINY, *flags, env=env) as process:
            assert message in failure(process)
            assert SECRET not in process.log


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--api-key-file=", "--api-key-file"),
        ("--admin-key-file={}/absent", "absent: No such file"),
        ("--tls-cert={}/ours.crt", "needs both"),
        ("--tls-cert= --tls-key=", "--tls-cert"),
        ("--tls-cert={0}/ours.crt --tls-key={0}/other.key", "--tls-cert and --tls-key"),
        ("--tls-cert={0}/ours.key --tls-key={0}/ours.crt", "--tls-cert and --tls-key"),
        ("--tls-cert=/dev/null --tls-key=/dev/null", "--tls-cert and --tls-key"),
    ],
)
def test_bad_files_stop_the_server_before_it_listens(files, flags, message):
    words = [flag.format(files) for flag in flags.split()]
    with start_serve(TINY, *words) as process:
        assert message in failure(process)
        assert "listening" not in process.log
