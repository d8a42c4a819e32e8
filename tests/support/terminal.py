"""Pseudo-terminals for tests."""

import os

import pytest


def open_terminal() -> tuple[int, int]:
    """The user's end and the program's. Skips the test where there are none, as in a chroot."""
    try:
        return os.openpty()
    except OSError as error:
        pytest.skip(f"the test needs a pseudo-terminal; mount /dev/pts: {error}")
