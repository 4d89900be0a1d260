import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil
import pytest

from cadnode.analysis.pool import PoolClosed, WorkerFailure, WorkerPool
from cadnode.analysis.runner import analyse
from support.images import mammogram
from support.tools import wait_for


def is_gone(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    return True


def test_a_worker_lives_on_with_one_thread_and_ignores_the_terminals_signals(pool):
    pid = pool.call(os.getpid)
    os.kill(pid, signal.SIGINT)
    os.kill(pid, signal.SIGTERM)
    assert pool.call(os.getenv, "OPENBLAS_NUM_THREADS") == "1"
    assert pool.call(os.getpid) == pid != os.getpid()


def test_a_worker_that_was_killed_while_idle_is_replaced_with_no_failure(pool):
    pid = pool.call(os.getpid)
    os.kill(pid, signal.SIGKILL)
    wait_for(lambda: is_gone(pid) and psutil.Process(pid).num_threads() == 1)
    assert pool.call(os.getpid) != pid


def test_a_worker_that_raised_is_replaced(pool):
    pid = pool.call(os.getpid)
    with pytest.raises(WorkerFailure, match="ValueError: invalid literal"):
        pool.call(int, "x")
    assert is_gone(pid)


def test_a_worker_that_leaks_is_retired_before_it_fails_a_call(pool):
    pid = pool.call(os.getpid)
    pool.call(exec, "import os; os.leak = b'x' * 330_000_000")
    assert pool.call(os.getpid) != pid


def test_threads_share_warm_workers_and_closing_fails_no_image(tmp_path, job_of):
    gates = [tmp_path / f"gate{number}" for number in range(3)]
    jobs = [job_of(mammogram(ImageComments=f"wait {gate}")) for gate in gates]
    with ThreadPoolExecutor(8) as threads, WorkerPool(2, 60, 600) as pool:
        before = set(psutil.Process().children())
        pool.warm("probe", None)
        pids = {child.pid for child in set(psutil.Process().children()) - before}
        assert len(pids) == 2
        assert list(threads.map(lambda n: pool.call(pow, n, 2), range(50))) == [n * n for n in range(50)]
        running = [threads.submit(analyse, pool, job) for job in jobs]
        wait_for(lambda: len(list(tmp_path.glob("*.started"))) == 2)
        pool.close()
        assert [type(future.exception()) for future in running] == [PoolClosed] * 3
        assert all(map(is_gone, pids))
        with pytest.raises(PoolClosed):
            pool.call(time.time)


def test_a_hung_worker_dies_with_a_killed_parent(tmp_path):
    started = tmp_path / "pid"
    hang = f"import ctypes, os; open({str(started)!r}, 'w').write(str(os.getpid()))"
    hang += "; ctypes.PyDLL(None).sleep(200)"
    program = f"from cadnode.analysis.pool import WorkerPool; WorkerPool(1, 200, 600).call(exec, {hang!r})"
    with subprocess.Popen([sys.executable, "-c", program]) as parent:
        try:
            pid = int(wait_for(lambda: started.exists() and started.read_text()))
        finally:
            parent.kill()
    assert wait_for(lambda: is_gone(pid))
