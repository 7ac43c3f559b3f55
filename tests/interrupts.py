"""Pressing Ctrl-C during a test."""

import contextlib
import signal
import threading


@contextlib.contextmanager
def heeding_ctrl_c():
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    try:
        yield
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, before)


@contextlib.contextmanager
def ctrl_c_after(seconds):
    timer = threading.Timer(seconds, signal.raise_signal, [signal.SIGINT])
    with heeding_ctrl_c():
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
            timer.join()
