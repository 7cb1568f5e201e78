import copy
import functools
import operator

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from computations.catalogue import computation_names, find_computation
from computations.errors import BadInput
from computations.study import parse_study

STUDY = {
    "name": "Example",
    "variables": {
        "age": {"type": "number", "valid": [0, 120]},
        "sex": {"type": "category", "levels": ["male", "female"]},
        "volumes": {"type": "features", "columns": ["*"]},
        "maps": {"type": "image"},
    },
    "steps": [
        {"name": "sides", "computation": "derive", "of": "volumes", "left_right": True, "output": "both"},
        {"name": "fit", "computation": "regression", "outcomes": "both", "formula": "age + sex + site"}
        | {"where": {"age": [18, 65], "sex": "male"}, "contrasts": {"twice": "2 * age"}, "per_site": ["age"]},
        {"name": "odds", "computation": "logistic", "outcome": "sex", "formula": "age"},
        {"name": "mixed", "computation": "mixed-effects", "outcomes": "maps", "formula": "age + (1 | site)"},
        {"name": "joint", "computation": "mancova", "outcomes": "volumes", "formula": "age", "keep": "age"},
    ],
}


def paths(node, path=()):
    for key in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
        yield (*path, key)
        yield from paths(node[key], (*path, key))


def changed(path, value):
    study = copy.deepcopy(STUDY)
    functools.reduce(operator.getitem, path[:-1], study)[path[-1]] = value
    return study


def test_outputs_of_a_step_are_variables_of_the_later_ones():
    study = parse_study(STUDY)
    assert ["both" in step.variables for step in study.steps[:2]] == [False, True]
    assert study.used_variables() == ["age", "sex", "volumes", "maps"]


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        (("steps", 1, "formla"), "age", 'step "fit".*formla is not a known setting'),
        (("steps", 1, "computation"), "regresion", "not an installed computation"),
        (("steps", 1, "formula"), "height", '"height" is not a variable'),
        (("steps", 1, "formula"), "age + (1 | site)", "need the computation mixed-effects"),
        (("steps", 1, "outcomes"), "sex", "has the type category"),
        (("steps", 1, "where"), {"sex": "other"}, "not a level of sex"),
        (("steps", 1, "where"), {"age": 18}, "give a range"),
        (("steps", 1, "name"), "Sides", "name is taken"),
        (("steps", 1, "name"), "../up", "steps.1.name"),
        (("steps", 0, "output"), "age", "exists already"),
        (("steps", 2, "formula"), "age + sex", "is the outcome"),
        (("variables", "site"), {"type": "number"}, "built in"),
    ],
)
def test_a_mistake_is_named_with_its_place(path, value, message):
    with pytest.raises(BadInput, match=message):
        parse_study(changed(path, value))


_words = st.sampled_from(["age", "sex", "site", "person", "volumes", "maps", "number", "image", "1", "site[A]", ""])
_values = st.recursive(
    _words | st.text(max_size=8) | st.integers() | st.floats() | st.booleans() | st.none(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_words, inner, max_size=2),
    max_leaves=4,
)
_fuzz = settings(derandomize=True, deadline=None, database=None, max_examples=400)


def parses_or_is_bad_input(content):
    try:
        assert parse_study(content).steps
    except BadInput as error:
        assert str(error).startswith("study: ")


@_fuzz
@given(st.sampled_from(list(paths(STUDY))), _values)
def test_any_value_in_any_place_is_accepted_or_bad_input(path, value):
    parses_or_is_bad_input(changed(path, value))


@_fuzz
@given(st.sampled_from(computation_names()), st.data())
def test_any_settings_of_any_computation_are_accepted_or_bad_input(name, data):
    fields = find_computation(name).parameters.model_fields
    required = {field: _words for field, about in fields.items() if about.is_required()}
    given = data.draw(st.fixed_dictionaries(required)) | data.draw(
        st.dictionaries(st.sampled_from(list(fields)), _values, max_size=2)
    )
    parses_or_is_bad_input(changed(("steps",), [{"name": "step", "computation": name, **given}]))
