import itertools
import os
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from computations.errors import Problem
from computations.values import bounded
from workers.protocol.rings import FRACTION_BITS, RINGS
from workers.protocol.secure_sum import CHUNK, Total, make_share

settings.register_profile("repeatable", derandomize=True, deadline=None, database=None)
repeatable = settings.get_profile("repeatable")
magnitudes = st.floats(1e-18, 1e18) | st.builds(lambda e: 10.0**e, st.floats(-18, 18))
numbers = st.builds(lambda size, sign: size * sign, magnitudes, st.sampled_from([-1, 1, 0]))


def shares(values, **options):
    keys = {pair: os.urandom(32) for pair in itertools.combinations(range(len(values)), 2)}
    return [
        make_share(value, [(key, pair[0] == site) for pair, key in keys.items() if site in pair], **options)
        for site, value in enumerate(values)
    ]


def secure_sum(values, **options):
    total = Total()
    for form, share in shares(values, **options):
        total.add("a site", form, share)
    return total.value()


@repeatable
@given(st.lists(numbers, min_size=2, max_size=8))
def test_total_is_the_exact_sum_rounded(values):
    exact = sum(map(Fraction, values))
    error = abs(Fraction(secure_sum(values)) - exact)
    assert error <= abs(exact) * Fraction(1, 2**52) + Fraction(len(values), 2**FRACTION_BITS)


@repeatable
@given(numbers)
def test_one_value_keeps_double_precision_beside_huge_ones_that_cancel(value):
    assert secure_sum([1e18, value, -1e18]) == pytest.approx(value, rel=2**-52, abs=0)


words = st.sampled_from([0, 1, 2**63, 2**64 - 1]) | st.integers(0, 2**64 - 1)


@settings(repeatable, max_examples=500)
@given(st.tuples(words, words, words), st.tuples(words, words, words), st.sampled_from([1, -1]))
def test_wide_ring_carries_like_python_integers(a, b, sign):
    def whole(limbs):
        return sum(int(limb) << 64 * place for place, limb in enumerate(limbs))

    ring, total = RINGS["wide"], np.array(a, np.uint64)[:, None]
    (ring.add if sign > 0 else ring.subtract)(total, np.array(b, np.uint64)[:, None])
    assert whole(total[:, 0]) == (whole(a) + sign * whole(b)) % 2**192


@repeatable
@given(st.floats(min_value=2e23, allow_infinity=False), st.sampled_from([-1, 1]))
def test_overflow_is_an_error(size, sign):
    with pytest.raises(Problem, match="range of the secure sum"):
        secure_sum([np.array([1.0, sign * size]), np.zeros(2), np.zeros(2)])


def test_the_range_shrinks_with_the_roster_so_that_no_total_wraps():
    assert secure_sum([1e23] * 3) == pytest.approx(3e23)
    with pytest.raises(Problem, match="range"):
        secure_sum([1e23] * 4)
    with pytest.raises(Problem, match="range"):
        secure_sum([2**62] * 3)


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("wrap", [np.asarray, lambda values: bounded(values, 10)])
def test_what_is_not_finite_is_an_error(bad, wrap):
    with pytest.raises(Problem, match="not a finite number"):
        secure_sum([wrap(np.array([0.0, bad]))] * 3)


@pytest.mark.parametrize("bits", [32, 64])
def test_bounded_values_are_exact_to_their_resolution_and_never_clipped(bits):
    values = np.random.default_rng(0).uniform(-8, 8, (3, 2 * CHUNK + 1))
    values[:, 0] = 8
    total = secure_sum([bounded(row, 8, bits) for row in values])
    np.testing.assert_allclose(total, values.sum(axis=0), rtol=1e-15, atol=3 * 8 * 3 / 2 ** (bits - 2) + 1e-14)
    with pytest.raises(Problem, match="range"):
        secure_sum([bounded(np.array([8.01]), 8, bits)] * 3)


def test_structure_and_whole_numbers_survive():
    one = {"n": 2**53 + 1, "parts": (np.eye(2), [np.arange(3), -0.5]), "none": np.zeros((0, 4))}
    total = secure_sum([one] * 3)
    assert total["n"] == 3 * (2**53 + 1)
    np.testing.assert_array_equal(total["parts"][0], 3 * np.eye(2))
    assert (total["parts"][1][0].tolist(), total["parts"][1][1], total["none"].shape) == ([0, 3, 6], -1.5, (0, 4))


def test_shares_of_unlike_shape_are_not_added():
    with pytest.raises(Problem, match="another shape"):
        secure_sum([np.zeros(3), np.zeros(3), np.zeros((1, 3))])


def test_no_share_goes_out_without_a_mask():
    with pytest.raises(ValueError, match="unmasked"):
        make_share(np.ones(3), [])
