import pytest
from django.http import QueryDict

from computations.catalogue import computation_names, find_computation
from computations.variables import Variable
from consortia.pages.schema_forms import SchemaForm, as_text


def posted(**fields):
    query = QueryDict(mutable=True)
    for name, value in fields.items():
        query.setlist(name, value if isinstance(value, list) else [value])
    return query


def as_shown(form):
    """What a browser sends for a form that nobody has touched."""
    return posted(**{c.name: ("on" if c.value else "") if c.kind == "checkbox" else c.value for c in form.controls})


@pytest.mark.parametrize("name", computation_names())
def test_every_parameter_has_a_control_and_an_untouched_form_sets_nothing(name):
    model = find_computation(name).parameters
    form = SchemaForm(model, {})
    assert {control.name for control in form.controls} == set(model.model_json_schema()["properties"])
    assert form.read(as_shown(form)) == {}


@pytest.mark.parametrize(
    ("computation", "name", "value"),
    [
        ("regression", "where", {"sex": ["female"], "age": ["18", "65"]}),
        ("regression", "ridge", 0.5),
        ("regression", "contrasts", {"t": "group[b] - group[c]", "F": ["a", "b"], "weights": {"a:b": 1, "c": -1}}),
        ("neural-network", "holdout", 0.25),
        ("neural-network", "holdout", {"split": "validation"}),
        ("neural-network", "hidden", [64, 32]),
        ("fmri-preprocess", "contrasts", {"faces": {"face": 1, "house": -1}}),
    ],
)
def test_a_value_is_read_back_from_the_way_it_is_shown(computation, name, value):
    assert (
        SchemaForm(find_computation(computation).parameters, {}).read(posted(**{name: as_text(value)}))[name] == value
    )


def test_levels_may_hold_commas_and_quotes():
    levels = ["mild, treated", 'so-called "severe"', "1"]
    assert SchemaForm(Variable, {}).read(posted(type="category", levels=as_text(levels)))["levels"] == levels


def test_a_formula_is_judged_while_it_is_typed_and_nothing_is_saved(world):
    browser, path = world.browser("analyst"), f"/studies/{world.study.pk}/new-step/regression/"

    def verdict(formula):
        return browser.post(
            path, {"name": "new", "outcomes": "volumes", "formula": formula}, headers={"HX-Request": "true"}
        ).text

    assert "wrong" in verdict("age +") and "is not a variable" in verdict("agee") and "fits" in verdict("age * sex")
    world.study.refresh_from_db()
    assert len(world.study.document["steps"]) == 2
