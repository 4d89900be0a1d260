"""A task that the node repeats for as long as it runs."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

log = logging.getLogger(__name__)


@contextmanager
def every(seconds: float, name: str, task: Callable[[], object]) -> Iterator[Callable[[], None]]:
    """Run `task` now and then in a thread. Yields a function that brings the next turn forward.

    A failure, such as a full disk or a database that is restarting, is logged once and retried.
    """
    wake, stop = threading.Event(), threading.Event()

    def loop() -> None:
        failing = None
        while not stop.is_set():
            wake.clear()
            try:
                task()
                failing = None
            except Exception as error:
                if failing is not type(error):
                    log.exception("%s failed, and will be tried again", name)
                failing = type(error)
                stop.wait(min(seconds, 1))
            wake.wait(seconds)

    thread = threading.Thread(target=loop, name=name, daemon=True)
    thread.start()
    try:
        yield wake.set
    finally:
        stop.set()
        wake.set()
        thread.join(timeout=5)
