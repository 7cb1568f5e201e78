"""Each rule of the policy refuses, names itself, and lets the run through once it is met."""

import tomllib

import numpy as np
import pytest

from computations.errors import BadInput
from tests.centre import FIT, PRIVATE, TABLE, Centre, people, refused
from workers.protocol.messages import Check
from workers.site.gate import admit_check, public_count, public_levels
from workers.site.policy import Policy

NETWORK = {"name": "net", "computation": "neural-network", "features": "volumes", "label": "sex", "holdout": 0.3}
STACKED = {"name": "svm", "computation": "private-classifier", "features": "age", "label": "sex", "epsilon": 1}


@pytest.mark.parametrize(
    ("rule", "policy", "step"),
    [
        ("consortia", {"consortia": ["hearts"]}, FIT),
        ("computations", {"computations": ["describe"]}, FIT),
        ("min_sites", {"min_sites": 4}, FIT),
        ("private_only", {"private_only": True}, FIT),
        ("private_only", {"datasets": {"data": {"private_only": True}}}, FIT),
        ("per_site_output", {"per_site_output": False}, FIT | {"formula": "age + site"}),
        ("per_site_output", {"per_site_output": False}, TABLE | {"by": "site"}),
        ("per_site_output", {"per_site_output": False}, STACKED | {"method": "stacked"}),
        ("large_models", {"large_models": False}, NETWORK),
        ("colluders", {"colluders": 3}, PRIVATE),
        ("epsilon_budget", {"epsilon_budget": 3.9}, PRIVATE),
        ("epsilon_budget", {"datasets": {"data": {"epsilon_budget": 1}}}, PRIVATE),
        ("delta_budget", {"delta_budget": 1e-7}, PRIVATE),
    ],
)
def test_a_proposal_is_refused_before_anything_leaves(tmp_path, rule, policy, step):
    example = people(volumes=np.random.default_rng(0).normal(size=(90, 2)))
    example.variables["volumes"] = {"type": "features"}
    centre = Centre(tmp_path, example, **policy)
    with refused(rule):
        centre.propose(centre.plan(step))
    assert centre.propose(centre.plan(step), "B").sheet


def test_a_strict_policy_lets_through_what_it_names(tmp_path):
    strict = {"consortia": ["brains"], "computations": ["describe"], "private_only": True, "per_site_output": False}
    assert Centre(tmp_path, **strict).run(PRIVATE).privacy == {"epsilon": 4, "delta": 1e-6}


def test_a_mapping_is_not_checked_for_a_consortium_that_may_not_ask(tmp_path):
    centre = Centre(tmp_path)
    check = Check(ticket="1", consortium="hearts", study=centre.plan().study, mapping=centre.file.sites["A"].mapping)
    admit_check(Policy(), check)
    with refused("consortia"):
        admit_check(Policy(consortia=["brains"]), check)


def test_the_cohort_is_counted_after_exclusions(tmp_path):
    centre = Centre(tmp_path)
    with refused("min_cohort", "at least 10 people"):
        centre.run(TABLE | {"where": {"rank": [0, 26]}})
    centre.run(TABLE | {"where": {"rank": [0, 29]}})


def test_the_cohort_counts_people_and_not_visits(tmp_path):
    example = people()
    example.person = np.arange(90) // 5
    with refused("min_cohort"):
        Centre(tmp_path, example).run(TABLE)


def among(count, yes="female", no="male"):
    return np.where(np.arange(90) < count, yes, no)


@pytest.mark.parametrize("women", [4, 86])
def test_a_small_group_or_a_small_complement_is_refused(tmp_path, women):
    with refused("min_cell", r"sex\[.*Merge levels"):
        Centre(tmp_path, people(sex=among(women))).run(FIT)


def test_a_number_that_few_differ_in_is_a_small_group(tmp_path):
    with refused("min_cell", "differ from the rest in age"):
        Centre(tmp_path, people(age=among(3, np.arange(90), 50))).run(FIT)


def test_groups_are_judged_over_all_sites(tmp_path):
    Centre(tmp_path, people(sex=among(6))).run(FIT)


def test_the_strictest_cell_size_binds_every_site(tmp_path):
    run = Centre(tmp_path, people(sex=among(6)), min_cell=7).open(FIT).until("design_sums")
    with refused("min_cell", "at least 7"):
        run.send(run.request(), "B")


def test_products_of_two_terms_are_cells_once_rounds_are_reweighted(tmp_path):
    smoker = np.where((np.arange(90) % 2 == 0) & (np.arange(90) < 40) | (np.arange(90) < 6), "yes", "no")
    centre, step = Centre(tmp_path, people(smoker=smoker)), FIT | {"formula": "sex + smoker"}
    centre.run(step)
    with refused("min_cell", r"sex\[female\] and smoker\[yes\]"):
        centre.run(step | {"robust": "HC3"})


@pytest.mark.parametrize("visits", [1, 2])
def test_a_measurement_times_another_column_is_a_cell_in_any_model(tmp_path, visits):
    person = np.arange(90 * visits) // visits
    female = (person % 2 == 1) & (person % 3 < 2) | (person == 2)
    dose = np.where(~female | (person == 2), person + 1.0, 0)
    example = people(len(person), sex=np.where(female, "female", "male"), rank=dose)
    example.person = person
    centre = Centre(tmp_path, example)
    centre.run(FIT | {"formula": "age + sex + site"})
    with refused("min_cell", r"site\[C\] and age:sex\[female\]"):
        centre.run(FIT | {"formula": "age * sex + site"})
    with refused("min_cell", r"rank and sex\[female\]"):
        centre.run(FIT | {"formula": "rank + sex"})


def test_too_few_held_out_people_are_refused(tmp_path):
    example = people(volumes=np.random.default_rng(0).normal(size=(90, 2)), smoker=among(3, "yes", "no"))
    example.variables["volumes"] = {"type": "features"}
    run = Centre(tmp_path, example).open(NETWORK | {"holdout": {"smoker": "yes"}}).until("census")
    run.advance()
    with refused("min_cell", "held out. Change holdout"):
        run.send(run.request())


def test_a_model_needs_three_people_a_term(tmp_path):
    step = FIT | {"formula": "(age + age^2 + rank) * sex * smoker", "where": {"rank": [0, 44]}}
    with refused("people_per_term", "16 terms needs at least 48 people"):
        Centre(tmp_path).run(step)


def test_one_person_may_not_decide_the_fit(tmp_path):
    age = np.append(np.linspace(20, 80, 89), 5000)
    with refused("max_leverage", "valid range"):
        Centre(tmp_path, people(age=age)).run(FIT)


def test_an_error_reaches_the_portal_without_its_data(tmp_path):
    age = np.array([*map(str, range(20, 109)), "Ada"])
    centre = Centre(tmp_path, people(age=age))
    with pytest.raises(BadInput, match="Ada") as caught:
        centre.run(FIT)
    for error in (caught.value, KeyError("Ada")):
        sent = centre.nodes["C"].failure("0" * 32, 1, error).encode()
        assert b"Ada" not in sent and b"participants" not in sent
    assert "Ada" not in "".join(centre.nodes["C"].log.lines())


def test_the_policy_file_explains_and_keeps_every_setting():
    policy = Policy(consortia=["brains"], max_cpus=2, datasets={"a b": {"epsilon_budget": 2}})
    for one in (policy, Policy()):
        assert Policy.model_validate(tomllib.loads(one.as_file())) == one
    comments = " ".join(line[2:] for line in policy.as_file().splitlines() if line.startswith("#"))
    assert all(field.description[:40] in comments for field in Policy.model_fields.values())


def test_a_misspelt_policy_stops_work(tmp_path):
    centre = Centre(tmp_path)
    (centre.homes["A"].folder / "policy.toml").write_text("min_site = 9")
    with pytest.raises(BadInput, match="min_site is not a known setting"):
        centre.propose(centre.plan())


@pytest.mark.parametrize(
    ("cells", "levels"),
    [
        (["m"] * 20 + ["f"] * 5 + ["x"] * 4 + [None] * 9, ("f", "m")),
        (["1", "2"] * 9, ("1", "2")),
        ([f"sub-{row}" for row in range(40)], ()),
        ([f"note {row}" for row in range(30)] + ["none"] * 5, ()),
        ([str(age) for age in range(20, 40)] * 6, ()),
        ([f"2020-01-{day}" for day in range(10, 30)] * 6, ()),
    ],
    ids=["rare level", "codes", "ids", "free text", "measurements", "dates"],
)
def test_the_dictionary_lists_only_common_codes(cells, levels):
    persons = [str(row) for row in range(len(cells))]
    assert public_levels(Policy(), "data", cells, persons) == levels
    assert public_levels(Policy(private_only=True), "data", cells, persons) == ()


def test_the_visits_of_one_person_do_not_make_a_level():
    assert public_levels(Policy(), "data", ["p1"] * 6 + ["p2"] * 6, ["p1"] * 6 + ["p2"] * 6) == ()


def test_counts_for_mapping_are_rough_and_absent_for_private_work():
    shown = [public_count(Policy(), "data", count) for count in (0, 3, 9, 14, 1236)]
    assert shown == ["fewer than 10"] * 3 + ["about 10", "about 1,240"]
    assert public_count(Policy(), "data", 50, private=True) == public_count(Policy(private_only=True), "data", 70)


@pytest.mark.parametrize(
    ("change", "rule", "remedy"),
    [
        ({"policy": {"min_sites": 4}}, "min_sites", "Add sites"),
        ({"steps": [TABLE | {"epsilon": 6}, TABLE | {"name": "more", "epsilon": 4.5}]}, "epsilon_budget", "of 10"),
        ({"steps": [FIT | {"where": {"rank": [0, 20]}}]}, "min_cohort", "Widen the selection"),
    ],
)
def test_simulate_exits_with_3_and_names_the_rule_and_its_remedy(commissure, tmp_path, change, rule, remedy):
    example = people()
    vars(example).update(change)
    status, _, error = commissure("simulate", example.write(tmp_path / "data"), "--out", tmp_path / "out")
    assert status == 3 and f"under its rule {rule}" in error and remedy in error
    assert not (tmp_path / "out").exists()
