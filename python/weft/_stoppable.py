"""Long calls into libweft that Ctrl-C can end."""

from __future__ import annotations

import threading
from collections.abc import Callable


def run_stoppably(work: Callable[[Callable[..., bool]], None], patience: float | None = None) -> None:
    """Runs `work` on another thread, since Python handles signals in this one, and not within C.

    `work` gets a function that turns true once this thread has been interrupted. The interruption is raised when the
    work has ended, or after `patience` seconds.
    """
    stop, done = threading.Event(), threading.Event()
    errors: list[BaseException] = []

    def run() -> None:
        try:
            work(lambda *_: stop.is_set())
        except BaseException as error:
            errors.append(error)
        done.set()

    thread = threading.Thread(target=run, name="weft", daemon=True)
    try:
        thread.start()
        while not done.wait(0.1):  # A signal that the system gives to another thread does not end a wait.
            pass
    finally:
        stop.set()
        if thread.ident is not None:
            done.wait(patience)
    if errors:
        raise errors.pop()
