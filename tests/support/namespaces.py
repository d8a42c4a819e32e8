"""Two network namespaces that stand for two hosts.

this process ── 198.18.x.y/30 ── near ── 10.99.0.0/24, fd99::/64 ── far
"""

import ipaddress
import os
import shlex
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support.paths import LOCKSTEP


def ip(words: str) -> None:
    subprocess.run(["ip", *words.split()], check=True)


def _run_or_skip(need: str, *command: str | Path) -> None:
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode != 0:
        pytest.skip(f"the test needs {need}: {done.stderr.strip()}")


@dataclass
class Host:
    name: str
    ipv4: str  # On the link between the two.
    ipv6: str
    folder: Path

    @property
    def hosts_file(self) -> Path:
        """Its /etc/hosts. It can reach no name server."""
        return self.folder / f"{self.name}.hosts"

    def program(self, program: Path = LOCKSTEP) -> Path:
        """A script that becomes `program` on this host."""
        script = self.folder / f"{self.name}-{program.name}"
        inner = 'mount --bind "$0" /etc/hosts && exec "$@"'
        words = ["ip", "netns", "exec", self.name, "sh", "-c", inner, self.hosts_file, program]
        if not script.exists():
            script.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, words))} "$@"\n')
            script.chmod(0o755)
        return script


@dataclass
class TwoHosts:
    near: Host
    far: Host
    front: str  # The address at which this process reaches `near`.

    def cut(self) -> None:
        """From now on what `near` sends to `far` vanishes, and `far` can send nothing."""
        ip(f"-n {self.far.name} link set link0 down")


@contextmanager
def two_hosts(folder: Path) -> Iterator[TwoHosts]:
    """Skips the test where namespaces cannot be made, entered or linked."""
    pid = os.getpid()
    near = Host(f"lockstep-{pid}-near", "10.99.0.1", "fd99::1", folder)
    far = Host(f"lockstep-{pid}-far", "10.99.0.2", "fd99::2", folder)
    if shutil.which("ip") is None:
        pytest.skip("there is no `ip` command (iproute2)")
    with ExitStack() as stack:
        for host in (near, far):
            _run_or_skip("network namespaces, and so root", "ip", "netns", "add", host.name)
            stack.callback(ip, f"netns delete {host.name}")
            host.hosts_file.write_text("127.0.0.1 localhost\n")
        # In a chroot a namespace can be made but not entered, and there may be no /etc/hosts.
        _run_or_skip("a mount namespace with its own /etc/hosts", near.program(Path("true")))
        link = f"ip -n {near.name} link add link0 type veth peer name link0 netns {far.name}"
        _run_or_skip("virtual links", *link.split())
        for host in (near, far):
            ip(f"-n {host.name} address add {host.ipv4}/24 dev link0")
            if Path("/proc/net/if_inet6").exists():
                ip(f"-n {host.name} address add {host.ipv6}/64 dev link0 nodad")
            ip(f"-n {host.name} link set link0 up")
            ip(f"-n {host.name} link set lo up")

        # RFC 2544 sets 198.18.0.0/15 aside for tests.
        subnet = ipaddress.ip_address("198.18.0.0") + 4 * (pid % 32768)
        ip(f"link add ls{pid} type veth peer name front0 netns {near.name}")
        stack.callback(ip, f"link delete ls{pid}")
        ip(f"address add {subnet + 1}/30 dev ls{pid}")
        ip(f"link set ls{pid} up")
        ip(f"-n {near.name} address add {subnet + 2}/30 dev front0")
        ip(f"-n {near.name} link set front0 up")
        yield TwoHosts(near, far, str(subnet + 2))
