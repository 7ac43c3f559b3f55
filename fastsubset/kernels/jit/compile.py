"""How kernels are compiled, and kept on disk so that a race, a full disk or a damaged file costs only a compile.

Numba lists a function's versions in one index and numbers their files without a lock, so two first saves can leave
the index pointing at the code for another signature or CPU. Here each version is cached under a name of its own, a
digest of all that it depends on. Processes that race then write the same code, and Numba replaces each file
atomically. An empty file, named after their checksum, vouches for what was written.
"""

import contextlib
import gc
import hashlib
import sys
import threading
import types
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import llvmlite
import numba
from numba.core import event
from numba.extending import overload

from fastsubset.optional import deferring_interrupts

if numba.config.DISABLE_JIT:
    raise RuntimeError(
        "fastsubset cannot run with NUMBA_DISABLE_JIT set, since its kernels use vector instructions that "
        "Python lacks. Unset NUMBA_DISABLE_JIT."
    )

Function = TypeVar("Function", bound=Callable[..., Any])

# No reference counts and no division checks in hot loops. No fast-math: NaN marks closed columns.
_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_KERNEL, _HELPER = {**_OPTIONS, "nogil": True}, {**_OPTIONS, "no_cpython_wrapper": True}

# The releases on which `quick_compile` has passed the tests. Any other compiles in Numba's own, slower way.
_QUICK = numba.version_info.short in {(0, minor) for minor in range(61, 69)}
if _QUICK:
    from fastsubset.kernels.jit import quick_compile

    _KERNEL["pipeline_class"] = quick_compile.KERNEL_PIPELINE
    _HELPER["pipeline_class"] = quick_compile.HELPER_PIPELINE


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL and is cached on disk where possible."""
    return cached(function, _KERNEL)


def helper(function: Function, *, forceinline: bool = False) -> Function:
    """Compile a function that only kernels call. It has no machine code of its own: from Python use `.py_func`."""
    compiled = numba.njit(function, forceinline=forceinline, **_HELPER)
    if _QUICK:
        quick_compile.ignore_constants(compiled)
    return compiled


def inlined(function: Function) -> Function:
    """A helper for hot loops: a real call would copy every array of its named tuples."""
    return helper(function, forceinline=True)


def method(name: str, default: Callable[..., Any] | None = None) -> Callable[..., Any]:
    """Let kernels call the method `name` of whichever named tuple they pass first, or else `default`."""

    def call(owner: Any, *arguments: Any) -> Any:
        return getattr(owner, name)(*arguments)

    call.__qualname__ = name

    @overload(call, strict=False, jit_options={**_HELPER, "forceinline": True})
    def resolve(owner: Any, *arguments: Any) -> Any:
        return getattr(owner.instance_class, name, default)

    return call


SOURCE_DIGEST = zlib.crc32(
    b"".join(path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py")))
)
"""Numba alone would miss an edit to a callee in another file."""

_compiling = threading.RLock()


def cached(function: Callable[..., Any], options: dict[str, Any]) -> Any:
    """`numba.njit(function, **options)`, whose machine code is kept on disk where that is possible."""
    dispatcher = numba.njit(function, **options)
    compile_here = dispatcher.compile
    versions = []  # other kernels can call their code only while they live

    def compile_or_load(signature: Any) -> Any:
        with (
            _compiling,
            _collecting_rarely(),
            deferring_interrupts() as noted,
            event.install_listener("numba:run_pass", _BetweenPasses(noted)),
        ):
            # Whatever went wrong, compiling is the remedy, and a fault in the kernel itself recurs there.
            with contextlib.suppress(Exception):
                if signature not in dispatcher.overloads:
                    versions.append(_through_disk(dispatcher, signature, options))
                    dispatcher.add_overload(versions[-1].overloads[signature])
            return compile_here(signature)  # at once, if it has the code by now

    dispatcher.compile = compile_or_load
    return dispatcher


@contextlib.contextmanager
def _collecting_rarely() -> Iterator[None]:
    """The compiler makes so many lasting objects that a tenth of its time would go on looking for garbage."""
    thresholds = gc.get_threshold()
    gc.set_threshold(100_000)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


def _through_disk(dispatcher: Any, signature: Any, options: dict[str, Any]) -> Any:
    """A dispatcher for just this signature: loaded if it is on disk and whole, or else compiled and saved."""
    function, key = dispatcher.py_func, _key(dispatcher, signature)
    twin = types.FunctionType(function.__code__, function.__globals__, argdefs=function.__defaults__)
    twin.__qualname__ = f"{function.__name__}_{key}"
    version = numba.njit(twin, cache=True, **options)
    if _QUICK:
        quick_compile.load_without_compiler(version)
    folder = Path(version.stats.cache_path)

    def files() -> list[Path]:
        return sorted(folder.glob(f"*{key}*.nb[ic]"))

    def seal() -> Path:
        return folder / f"{key}.{zlib.crc32(b''.join(path.read_bytes() for path in files())):08x}.ok"

    if not seal().exists():
        for path in files():
            path.unlink(missing_ok=True)
    with contextlib.suppress(OSError):  # a full disk; the code is there all the same
        version.compile(signature)
        if version.stats.cache_misses:
            seal().touch()
    return version


def _key(dispatcher: Any, signature: Any) -> str:
    function, cpu = dispatcher.py_func, dispatcher.targetctx.codegen().magic_tuple()
    compiler = sys.version_info[:2], numba.__version__, llvmlite.__version__
    settings = numba.config.BOUNDSCHECK, numba.config.OPT
    parts = function.__module__, function.__name__, SOURCE_DIGEST, signature, cpu, compiler, settings
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


class _BetweenPasses(event.Listener):
    """Lets Ctrl-C through before a pass of the compiler: Numba survives an error there, but not just anywhere."""

    def __init__(self, interrupted: threading.Event) -> None:
        self._interrupted, self._thread = interrupted, threading.current_thread()

    def on_start(self, _: Any) -> None:
        if self._interrupted.is_set() and threading.current_thread() is self._thread:
            raise KeyboardInterrupt

    def on_end(self, _: Any) -> None:
        pass
