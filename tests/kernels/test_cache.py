"""Nothing that befalls the cache of machine code costs more than a compile."""

import os
import subprocess
import sys

import pytest

KERNELS = """
import numpy as np
from fastsubset.kernels.jit.compile import kernel
from fastsubset.kernels.jit.simd import LANES

@kernel
def scaled(values):
    return values[1] * LANES

@kernel
def caller(values):
    return scaled(values) + 1

def check(dtype="f8"):
    assert scaled(np.arange(3, 6).astype(dtype)) == 4 * LANES
"""

# Prints how many functions were compiled.
CALL = """
import gc, kernels, numba.core.event
with numba.core.event.install_recorder("numba:compile") as compiles:
    kernels.check({dtype!r})
gc.collect()
kernels.check({dtype!r})
print(len(compiles.buffer))
"""

# Both processes are about to save before either does. Then the second writes its index last, and the first its code.
IN_TURN = """
import os, pathlib, time
turns, replace = iter({turns}), os.replace
def wait_for(name):
    for _ in range(6000):
        if os.path.exists(name):
            return
        time.sleep(0.01)
    os._exit(3)
def in_turn(source, target):
    turn = next(turns)
    pathlib.Path(f"reached {{turn}}").touch()
    wait_for("reached 2" if turn == 1 else f"done {{turn - 1}}")
    replace(source, target)
    pathlib.Path(f"done {{turn}}").touch()
os.replace = in_turn
"""

OTHER_CPU = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}


@pytest.fixture
def start(tmp_path):
    (tmp_path / "kernels.py").write_text(KERNELS)

    def start(before="", dtype="f8", **variables):
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")} | variables
        command = [sys.executable, "-B", "-c", before + CALL.format(dtype=dtype)]
        return subprocess.Popen(
            command, cwd=tmp_path, env=environment, text=True, stdout=subprocess.PIPE, stderr=subprocess.PIPE
        )

    return start


def compiled(process):
    printed, errors = process.communicate()
    assert process.returncode == 0, errors
    return int(printed) > 0


@pytest.mark.parametrize("other", [{}, {"dtype": "i2"}, OTHER_CPU], ids=["same", "signature", "cpu"])
def test_saves_that_coincide_leave_each_process_its_own_code(start, other, tmp_path):
    racing = start(IN_TURN.format(turns=[1, 4])), start(IN_TURN.format(turns=[2, 3]), **other)
    assert [compiled(process) for process in racing] == [True, True]
    assert (tmp_path / "done 4").exists()
    assert not compiled(start())
    assert not compiled(start(**other))


@pytest.mark.parametrize(
    ("pattern", "damage"),
    [
        ("*.*", lambda content: b""),
        ("*.nbi", lambda content: content[:40]),
        ("*.nbc", lambda content: content[:200] + bytes(600) + content[800:]),
    ],
    ids=["empty", "index cut short", "code overwritten"],
)
def test_a_damaged_entry_is_compiled_once_more(start, pattern, damage, tmp_path):
    assert compiled(start())
    for path in filter(os.path.isfile, (tmp_path / "cache").rglob(pattern)):
        path.write_bytes(damage(path.read_bytes()))
    assert compiled(start())
    assert not compiled(start())


@pytest.mark.skipif(sys.platform == "win32", reason="needs resource limits")
def test_a_full_disk_only_keeps_the_code_from_being_saved(start):
    assert compiled(start("import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))"))
    assert compiled(start())
    assert not compiled(start())


@pytest.mark.parametrize("saved_before", [False, True])
def test_a_kernel_can_call_one_that_python_has_called(start, saved_before):
    if saved_before:
        compiled(start())
    call = """
import gc, kernels, numpy
kernels.check()
gc.collect()
assert kernels.caller(numpy.ones(2)) == kernels.LANES + 1
"""
    assert not compiled(start(call))


def test_saved_code_is_loaded_without_the_compiler_and_garbage_collection_is_left_as_it_was(start):
    call = """
import gc, sys, kernels
gc.set_threshold(900, 11, 12)
kernels.check()
assert gc.get_threshold() == (900, 11, 12)
assert ("numba.np.linalg" in sys.modules) == {}
"""
    compiled(start(call.format(True)))
    compiled(start(call.format("(not sys.modules['fastsubset.kernels.jit.compile']._QUICK)")))


def test_code_without_bounds_checks_is_not_loaded_for_a_run_with_them(start):
    assert compiled(start(NUMBA_BOUNDSCHECK="0"))
    assert compiled(start(NUMBA_BOUNDSCHECK="1"))


def test_an_unknown_numba_release_runs_and_caches_without_the_overrides(start):
    unknown = """
import sys, numba
numba.version_info = numba.version_info._replace(short=(0, 999))
sys.modules["fastsubset.kernels.jit.quick_compile"] = None
"""
    assert compiled(start(unknown))
    assert not compiled(start(unknown))


def test_disabling_the_compiler_is_refused_by_name(start):
    last_line = start(NUMBA_DISABLE_JIT="1").communicate()[1].splitlines()[-1]
    assert last_line.startswith("RuntimeError") and "NUMBA_DISABLE_JIT" in last_line
