"""Serves a request from an image that buildah has built, and prints the image's size.

usage: python -m tests.deploy.check_image IMAGE
"""

import json
import logging
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

from tests.support.cluster import ANY_PORT, Process, connect
from tests.support.http_clients import get, post
from tests.support.text_models import tiny_text_model

TOKENS = 8


def buildah(*words: str) -> str:
    return subprocess.check_output(["buildah", *words], text=True).strip()


@contextmanager
def container_of(image: str) -> Iterator[str]:
    container = buildah("from", "--pull-never", image)
    try:
        yield container
    finally:
        buildah("rm", container)


def serve_a_request(image: str, entrypoint: list[str], model: Path) -> int:
    """The user id that the router and its two ranks ran as."""
    run = ["run", "--isolation", "chroot", "--volume", f"{model}:/model:ro"]
    serve = ["serve", "--model", "/model", "--tp", 2, "--grpc", ANY_PORT, "--http", ANY_PORT]
    with (
        container_of(image) as container,
        Process(*run, container, "--", *entrypoint, *serve, program=Path("buildah")) as process,
        connect(process) as server,
    ):
        descendants = psutil.Process(process.popen.pid).children(recursive=True)
        router, *ranks = (child for child in descendants if Path(child.exe()).name == "lockstep")
        try:
            assert len(ranks) == 2
            (user,) = {member.uids().effective for member in (router, *ranks)}
            assert user != 0, "the image runs as root"
            assert get(server, "/readyz").status == 200
            body = {"prompt": "Hello", "max_tokens": TOKENS}
            reply = post(server, "/v1/completions", body).json()
            assert reply["usage"]["completion_tokens"] == TOKENS, reply
        finally:
            router.terminate()
        assert process.wait() == 0
    return int(user)


def megabytes(image: str, transport: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        buildah("push", "--quiet", image, f"{transport}:{folder}/image")
        return sum(file.stat().st_size for file in Path(folder).rglob("*") if file.is_file()) / 1e6


def main(image: str) -> None:
    config = json.loads(buildah("inspect", "--type", "image", image))["OCIv1"]["config"]
    logging.basicConfig(format="%(message)s")  # Shows the server's log.
    with tempfile.TemporaryDirectory() as folder:
        user = serve_a_request(image, config["Entrypoint"], tiny_text_model(Path(folder)))
    print(f"{image} served {TOKENS} tokens from two ranks, as user {user}")
    unpacked, compressed = megabytes(image, "docker-archive"), megabytes(image, "oci")
    print(f"size: {unpacked:.0f} MB, or {compressed:.0f} MB compressed")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(sys.argv[1])
