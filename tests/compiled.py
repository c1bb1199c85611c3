"""Compiles a test's own callers of kernels. Like the engine's entry points, they must link their own copies."""

from functools import partial

import numba

from rtsep.dsp.linking import WholeCompiler

compiled = partial(numba.njit, pipeline_class=WholeCompiler, nogil=True)
