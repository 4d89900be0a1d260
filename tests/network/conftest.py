from contextlib import ExitStack

import pytest

from support.bench import open_bench
from support.plugins import installed
from support.tools import free_port
from support.wire import listening


@pytest.fixture(scope="module", autouse=True)
def probe():
    with installed():
        yield


@pytest.fixture
def listen(tmp_path):
    """Opens a site without workers, and its listeners. Keywords are tables of cadnode.toml."""
    with ExitStack() as stack:

        def start(node=None, limits=None, **tables):
            node, limits = {"port": free_port()} | (node or {}), {"free_disk_mb": 1} | (limits or {})
            folder = tmp_path / str(node["port"])
            bench = stack.enter_context(open_bench(folder, None, node, limits=limits, **tables))
            bench.port = node["port"]
            return stack.enter_context(listening(bench))

        yield start
