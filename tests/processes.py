"""Watches a child process from outside, through Linux's /proc."""

import os
import time
from contextlib import suppress
from pathlib import Path


def bytes_open_in(child, folder):
    """The size of each file in the folder that the child has open, with a name or without."""
    sizes = []
    with suppress(OSError):
        for link in Path(f"/proc/{child.pid}/fd").iterdir():
            if os.readlink(link).startswith(f"{folder}/"):
                sizes.append(link.stat().st_size)
    return sizes


def wait_until_open(child, folder, least=0):
    """Returns once the child has a file of at least this size open in the folder."""
    deadline = time.monotonic() + 60
    while max(bytes_open_in(child, folder), default=-1) < least:
        if child.poll() is not None or time.monotonic() > deadline:
            child.kill()
            raise AssertionError(f"the child opened no such file in {folder}")
        time.sleep(0.005)
