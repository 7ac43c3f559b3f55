"""Overrides of Numba's private methods that halve the time to compile or load. Used only on tested releases."""

from typing import Any

import llvmlite.binding as llvm
import numba
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.runtime import rtsys


class _LinkOnlyLibrary(JITCodeLibrary):
    """Code that is optimised and assembled only as part of the kernels that link it.

    Numba would do both for every function, with all its callees again at each level: half of the compile time.
    """

    def _optimize_final_module(self) -> None:
        self._finalized = True
        self._get_module_for_linking()  # kept for the callers
        self._finalized = False
        for function in self._final_module.functions:
            if not function.is_declaration:
                function.linkage = "available_externally"


class _KernelLibrary(JITCodeLibrary):
    """Optimised in one pass. Loops are vectorised and unrolled by hand where it pays, and short elsewhere."""

    def _optimize_final_module(self) -> None:
        tuning = llvm.create_pipeline_tuning_options(speed_level=2)
        tuning.loop_vectorization = tuning.loop_unrolling = tuning.slp_vectorization = False
        passes = llvm.create_pass_builder(self._codegen._tm, tuning)
        passes.getModulePassManager().run(self._final_module, passes)


def _pipeline(library_class: type[JITCodeLibrary]) -> type[Compiler]:
    class Pipeline(Compiler):
        def __init__(self, typing: Any, target: Any, library: Any, *others: Any) -> None:
            library = library_class(target.codegen(), "fastsubset")
            library.enable_object_caching()
            super().__init__(typing, target, library, *others)

    return Pipeline


KERNEL_PIPELINE, HELPER_PIPELINE = _pipeline(_KernelLibrary), _pipeline(_LinkOnlyLibrary)


def load_without_compiler(dispatcher: Any) -> None:
    """Before it reads its cache Numba would import all that it can compile, and with that much of SciPy."""
    rtsys.initialize(dispatcher.targetctx)
    dispatcher._cache.load_overload = dispatcher._cache._load_overload


def ignore_constants(dispatcher: Any) -> None:
    """Numba would compile a function once more for every constant that it is called with."""
    template = dispatcher.get_call_template
    dispatcher.get_call_template = lambda types, named: template(
        tuple(map(numba.types.unliteral, types)), named
    )
