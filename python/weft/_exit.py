"""A bad subscript on a GPU that no later call has raised is printed at exit, and fails the process."""

from __future__ import annotations

import atexit
import ctypes
import functools
import os
import sys

from ._native import ALL_THREADS, BoundsError, DeviceError, Handle, call, lib

contexts: set[Handle] = set()


def print_faults() -> bool:
    found = False
    for context in list(contexts):
        while True:
            try:
                call(lib.weft_context_synchronize, context, ALL_THREADS)
                break
            except DeviceError:  # Its library has told of that, or this is a forked child.
                break
            except BoundsError as error:
                print(f"weft.BoundsError, at exit: {error}", file=sys.stderr)
                found = True
    return found


@atexit.register
def end_interpreter() -> None:
    """Python's exit handlers cannot set the status, and os._exit would lose what is still to be flushed.

    So exit(1) becomes a handler of the C library's. That runs once Python has finished, and runs the other handlers.
    """
    if print_faults():
        libc = ctypes.CDLL(None)
        libc["__cxa_atexit"](libc.exit, ctypes.c_void_p(1), None)


def end_forked_child() -> None:
    if print_faults():
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(1)


@functools.cache
def report_at_exit(context: Handle) -> None:
    contexts.add(context)
    # The children that multiprocessing forks end with os._exit, which runs no exit handler.
    processes = sys.modules.get("multiprocessing")
    if processes and processes.parent_process() and processes.get_start_method() != "spawn":
        processes.util.Finalize(None, end_forked_child, exitpriority=-sys.maxsize)
