"""Carry Ctrl-C, which only the main thread hears, to the threads that work for it."""

import threading

requested = threading.Event()


def check() -> None:
    if requested.is_set():
        raise KeyboardInterrupt


def sleep(seconds: float) -> None:
    requested.wait(seconds)
    check()
