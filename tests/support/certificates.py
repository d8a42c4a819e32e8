"""Certificates for tests."""

import subprocess
from pathlib import Path


def make_certificate(
    folder: Path, name: str, hosts: str = "IP:127.0.0.1", signer: tuple[Path, Path] | None = None
) -> tuple[Path, Path]:
    """A certificate and its key. `hosts` is its subjectAltName.

    It is its own authority, unless `signer` is another that this function made.
    """
    certificate, key = folder / f"{name}.crt", folder / f"{name}.key"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    names = ["-subj", f"/CN={name}", "-addext", f"subjectAltName={hosts}"]
    files = ["-out", str(certificate), "-keyout", str(key)]
    if signer:
        files += ["-CA", str(signer[0]), "-CAkey", str(signer[1])]
    subprocess.run([*command.split(), *names, *files], check=True, capture_output=True)
    return certificate, key
