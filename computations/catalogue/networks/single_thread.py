"""One BLAS thread."""

from functools import partial

from computations.threads import blas_threads

single_thread = partial(blas_threads, 1)
