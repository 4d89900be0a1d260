"""Outside programs: a test skips without them, except in CI."""

import os
import shutil
import socket
import sys
import time
from pathlib import Path

import pytest


def absent(reason):
    if os.environ.get("CADNODE_NO_SKIPS"):
        pytest.fail(reason)
    pytest.skip(reason)


def need(program):
    """The program's path. pynetdicom's scripts, which share DCMTK's names, are passed over."""
    own = Path(sys.executable).parent
    folders = [folder for folder in os.get_exec_path() if Path(folder) != own and ".pyenv" not in folder]
    found = shutil.which(program, path=os.pathsep.join([*folders, "/usr/sbin"]))
    return found or absent(f"{program} is not installed")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_for(condition, what="the condition", seconds=120):
    """Poll until the condition gives a true value, and return it. The limit only ends a hung test."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return value
