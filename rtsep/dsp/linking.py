"""Kernels become machine code only once, as private parts of the entry point that calls them.

Left alone, numba also optimises and emits each kernel by itself, and a caller may be bound to any of
the copies. That slows the first run, and makes the last bit of a result depend on what was loaded first.
A function compiled without `WholeCompiler` must not call a kernel: its call may be bound to nothing.
"""

from typing import Any

from llvmlite.binding import Linkage
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


def _relink(module: Any, old: set[Linkage], new: Linkage) -> None:
    for function in module.functions:
        if not function.is_declaration and function.linkage in old:
            function.linkage = new


class _Part(JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        self._shared_module = self._final_module.clone()
        _relink(self._shared_module, {Linkage.external}, Linkage.linkonce_odr)
        _relink(self._final_module, {Linkage.external, Linkage.linkonce_odr}, Linkage.available_externally)


class _Whole(JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        _relink(self._final_module, {Linkage.linkonce_odr}, Linkage.internal)
        super()._optimize_final_module()


class WholeCompiler(Compiler):
    library: type[JITCodeLibrary] = _Whole

    def compile_extra(self, function: Any) -> Any:
        self.state.library = self.library(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


class PartCompiler(WholeCompiler):
    library = _Part
