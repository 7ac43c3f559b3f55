"""Ctrl-C during the imports, loading and compiling of the first call leaves the process usable."""

import os
import subprocess
import sys

import pytest

SCRIPT = """
import signal, sys
import numpy as np
import fastsubset as fs

signal.signal(signal.SIGINT, signal.default_int_handler)
event, name = sys.argv[1:]
pressed = []

def press(kind, arguments):
    if kind == event and name in str(arguments[0]) and not pressed:
        pressed.append(True)
        signal.raise_signal(signal.SIGINT)

sys.addaudithook(press)
X = np.random.default_rng(0).normal(size=(50, 8))
try:
    fs.best_subset(X, X[:, 2] + 0.1 * X[:, 5]).best().summary().to_frame()
    sys.exit("Ctrl-C was lost" if pressed else "Ctrl-C was never pressed")
except KeyboardInterrupt:
    pass
assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
assert fs.best_subset(X, X[:, 2] + 0.1 * X[:, 5]).best(size=2).summary().to_frame().shape == (3, 4)
"""


def interrupt_at(event, name, **variables):
    command = [sys.executable, "-c", SCRIPT, event, name]
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("module", ["numba.core.types.", "numba.np.ufunc", "pandas.core.frame"])
def test_during_an_import(module):
    interrupt_at("import", module)


def test_while_the_cache_is_used():
    interrupt_at("open", ".nbi")


@pytest.mark.parametrize("event, name", [("open", ".nbi"), ("import", "numba.np.arraymath")])
def test_while_compiling(event, name, tmp_path):
    interrupt_at(event, name, NUMBA_CACHE_DIR=str(tmp_path))
