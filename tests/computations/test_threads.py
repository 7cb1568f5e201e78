import numpy  # noqa: F401 - it loads BLAS
from threadpoolctl import threadpool_info, threadpool_limits

from computations.threads import blas_threads


def threads():
    return min(pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas")


def test_limits_that_overlap_out_of_order_give_the_lowest_and_then_the_original():
    first, second = blas_threads(1), blas_threads(2)
    with threadpool_limits(3, "blas"):
        first.__enter__()
        second.__enter__()
        assert threads() == 1
        first.__exit__(None, None, None)
        assert threads() == 2
        second.__exit__(None, None, None)
        assert threads() == 3
