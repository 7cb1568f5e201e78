import numpy as np
import pandas as pd
import patsy
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from computations.design import design_columns, design_matrix
from computations.errors import BadInput
from computations.formula import parse_formula, term_name

LEVELS = {"a": ["a0", "a1"], "b": ["b0", "b1", "b2"], "c": ["c0", "c1"]}
_rng = np.random.default_rng(0)
NUMBERS = {name: _rng.uniform(1, 3, 200) for name in "xy"}
CODES = {name: _rng.integers(len(levels), size=200) for name, levels in LEVELS.items()}
FRAME = pd.DataFrame(NUMBERS | {name: np.array(LEVELS[name])[codes] for name, codes in CODES.items()})


def ours(text):
    formula = parse_formula(text)
    columns = design_columns(formula.terms, formula.intercept, LEVELS)
    return pd.DataFrame(design_matrix(columns, 200, (NUMBERS | CODES).get), columns=[column.name for column in columns])


@pytest.mark.parametrize(
    "text",
    [
        "1",
        "x + b",
        "a * b",
        "a * b * x",
        "b - 1",
        "0 + a + b",
        "x + x:b",
        "x:b",
        "a + a:b",
        "a:b - 1",
        "(a + x) * (b + y)",
        "x + x + x:x",
        "a*b - 1",
    ],
)
def test_columns_and_their_names_equal_patsy(text):
    expected = patsy.dmatrix(text, FRAME, return_type="dataframe")
    expected.columns = [name.replace("T.", "").replace("Intercept", "intercept") for name in expected]
    pd.testing.assert_frame_equal(ours(text), expected, check_like=True)


def test_powers_and_logs_are_arithmetic():
    x, y = NUMBERS.values()
    found = ours("x^2 + log(y) + log(x)^3:y - 1")
    assert list(found) == ["x^2", "log(y)", "log(x)^3:y"]
    np.testing.assert_allclose(found.T, [x**2, np.log(y), np.log(x) ** 3 * y])


def test_a_spline_spans_the_natural_cubic_splines_also_in_an_interaction():
    found = ours("a * spline(x, 1.2, 1.7, 2.2, 28e-1)")
    expected = np.asarray(patsy.dmatrix("a:cr(x, knots=[1.7, 2.2], lower_bound=1.2, upper_bound=2.8) - 1", FRAME))
    assert found.shape == expected.shape
    np.testing.assert_allclose(found @ np.linalg.lstsq(found, expected)[0], expected, atol=1e-10)


_expressions = st.recursive(
    st.sampled_from("abcxy"),
    lambda inner: st.builds("({} {} {})".format, inner, st.sampled_from("+*:"), inner),
    max_leaves=6,
)


@settings(derandomize=True, deadline=None, database=None, max_examples=60)
@given(_expressions, st.sampled_from(["", " - 1"]))
def test_any_formula_has_patsys_terms_and_spans_its_columns(text, ending):
    theirs = patsy.dmatrix(text + ending, FRAME)
    terms = {frozenset(factor.name() for factor in term.factors) for term in theirs.design_info.terms} - {frozenset()}
    assert {frozenset(term_name(term).split(":")) for term in parse_formula(text + ending).terms} == terms
    found = ours(text + ending)
    ranks = {np.linalg.matrix_rank(matrix) for matrix in (found, theirs, np.hstack([found, theirs]))}
    assert len(ranks) == 1


def test_random_terms_are_kept_apart_from_fixed_ones():
    formula = parse_formula("x + (1 | site) + (a + b):y + (0 + x | person)")
    assert [term_name(term) for term in formula.terms] == ["x", "a:y", "b:y"]
    assert [(r.group, r.intercept, len(r.slopes)) for r in formula.random] == [("site", True, 0), ("person", False, 1)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("y ~ x", "right of"),
        ("x +", "found the end"),
        ("x y", '"y" at character 3'),
        ("x - y", "only the intercept"),
        ("0", "no terms"),
        ("x^7", "a power from 1 to 6"),
        ("exp(x)", "is not known"),
        ("__import__('os').system('true')", "is not known"),
        ("(1 | x)", '"site" or "person"'),
        ("spline(x, 4)", "rising knots"),
        ("spline(x, 3, 2, 1)", "rising knots"),
        ("spline(x, df=4)", "a knot"),
        ("spline(x, 1, 2, 3) + a:spline(x, 1, 2, 4)", "same knots"),
        ("(" * 500 + "x" + ")" * 500, "expected a variable"),
        ("*".join(f"v{j}" for j in range(40)), "more than 300 terms"),
        ("x + " * 1000 + "x", "at most 2000 characters"),
    ],
    ids=lambda value: value[:30],
)
def test_a_wrong_formula_says_what_and_where(text, message):
    with pytest.raises(BadInput, match=message):
        parse_formula(text)


_tokens = st.sampled_from([*"ax10()+-*:^|,. ²٣", "log(", "spline(x,", "site", "person", "2.5", "1e99"])


@settings(derandomize=True, deadline=None, database=None, max_examples=500)
@given(st.lists(_tokens, max_size=12).map("".join) | st.text(max_size=20))
def test_any_text_is_a_formula_or_bad_input(text):
    try:
        formula = parse_formula(text)
    except BadInput as error:
        assert "formula" in str(error)
    else:
        assert formula.intercept or formula.terms
