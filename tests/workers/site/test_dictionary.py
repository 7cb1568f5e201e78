import json

import numpy as np
import pytest

from tests.workers.site.folders import aseg, opened, write
from workers.protocol.mapping import Mapping
from workers.protocol.messages import Check
from workers.site.checking import check_mapping
from workers.site.dictionary import describe_dataset
from workers.site.home import Home
from workers.site.policy import Policy

IDS = [f"Smith{number:02d}" for number in range(32)]
SEX = ["M"] * 14 + ["m"] * 2 + ["F"] * 14 + ["intersex"] * 2
SOURCES = {"aseg": {"files": "{subject}/aseg.stats"}, "T1": {"files": "private/{subject}.nii"}}
STUDY = {
    "name": "A study",
    "variables": {
        "age": {"type": "number"},
        "sex": {"type": "category", "levels": ["male", "female"]},
        "y": {"type": "features"},
    },
    "steps": [{"name": "fit", "computation": "regression", "outcomes": "y", "formula": "age + sex"}],
}
MAPPED = {"sex": {"missing": ["intersex"]}, "y": {"source": "aseg"}}


def site(folder, **policy):
    rows = [
        f"{key}\t{1001 + row if row else 'n/a'}\t{SEX[row]}\tlives at {row} High Street" for row, key in enumerate(IDS)
    ]
    sidecar = {"age": {"Units": "week"}, "sex": {"Levels": {"M": "male", "F": "female", "intersex": "intersex"}}}
    write(folder, {"people.tsv": "\n".join(["id\tage\tsex\tnote", *rows]), "people.json": json.dumps(sidecar)})
    write(folder, {f"{key}/aseg.stats": aseg(4000) for key in IDS} | {f"private/{IDS[0]}.nii": np.ones((2, 2, 2))})
    home = Home.create(folder / "home", "A", Policy(**policy))
    home.add_dataset("d", opened(folder, subjects={"table": "people.tsv"}, sources=SOURCES).dataset)
    return home


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return site(tmp_path_factory.mktemp("site"))


def assert_tells_nothing(message, home):
    text = message.model_dump_json()
    assert not [
        word
        for word in ("Smith", "High Street", "intersex", "1002", "1032", "4000", "private/", str(home.folder.parent))
        if word in text
    ]


def test_a_dictionary_has_names_types_and_common_levels_only(home):
    entry = describe_dataset(home, "d")
    assert [(source.name, source.type) for source in entry.sources] == [
        ("subjects", "table"),
        ("aseg", "table"),
        ("T1", "image"),
    ]
    assert [(c.name, c.type, c.unit, c.level_labels) for c in entry.sources[0].columns] == [
        ("age", "number", "week", {}),
        ("sex", "category", "", {"F": "female", "M": "male"}),
        ("note", "text", "", {}),
    ]
    assert "Left-Hippocampus" in [column.name for column in entry.sources[1].columns]
    assert_tells_nothing(entry, home)


@pytest.mark.parametrize(("policy", "levels"), [({"min_cell": 15}, ("M",)), ({"private_only": True}, ())])
def test_the_policy_decides_which_levels_show(tmp_path, policy, levels):
    assert describe_dataset(site(tmp_path, **policy), "d").sources[0].columns[1].levels == levels


def test_the_dictionary_follows_the_files_and_hides_their_faults(tmp_path):
    first = describe_dataset(home := site(tmp_path), "d")
    assert describe_dataset(home, "d") is first
    (table := tmp_path / "people.tsv").write_text(table.read_text().replace("note", "remark"))
    assert describe_dataset(home, "d").sources[0].columns[2].name == "remark"
    headless = table.read_text().split("\n", 2)[2]
    for content in (table.read_text().replace("Smith02", "Smith01"), headless, headless.replace("Smith01", "Smith")):
        table.write_text(content)
        entry = describe_dataset(home, "d")
        assert entry.problem
        assert_tells_nothing(entry, home)


def checked(home, variables=None, study=None, dataset="d"):
    mapping = Mapping.parse({"dataset": dataset, "variables": MAPPED | (variables or {})}, "the test")
    answer = check_mapping(home, Check(ticket="t", consortium="c", study=STUDY | (study or {}), mapping=mapping))
    assert_tells_nothing(answer, home)
    return answer


def test_a_working_mapping_gets_rough_counts(home):
    answer = checked(home)
    assert answer.ready and answer.steps[0].usable == "about 30"
    assert set(answer.steps[0].excluded.values()) == {"fewer than 10"}


@pytest.mark.parametrize(
    ("name", "supply", "words"),
    [
        ("age", {"column": "years"}, "not in the dataset"),
        ("age", {"column": "note"}, "not a number"),
        ("sex", {}, "a level that is not mapped"),
        ("sex", {"column": "age"}, "holds no levels"),
        ("sex", {"column": "id"}, "holds no levels"),
        ("y", {"source": "T1"}, "cannot supply the type features"),
        ("y", {"source": "../x"}, "no source of that name"),
    ],
)
def test_a_faulty_mapping_is_explained_without_data(home, name, supply, words):
    problems = checked(home, {name: supply}).problems
    assert list(problems) == [name] and words in problems[name]


def test_only_published_levels_are_named_as_unmapped(home):
    variables = STUDY["variables"] | {"sex": {"type": "category", "levels": ["a", "b"]}}
    assert '"F", "M". Map them' in checked(home, {"sex": {}}, {"variables": variables}).problems["sex"]


def test_ranges_and_lists_of_values_cannot_probe_for_anyone(home):
    def selecting(low):
        return checked(home, study={"steps": [STUDY["steps"][0] | {"where": {"age": [low, 2000]}}]})

    assert selecting(0) == selecting(1025)
    valid = {"variables": STUDY["variables"] | {"age": {"type": "number", "valid": [1025, 2000]}}}
    assert checked(home, study=valid) == checked(home, {"age": {"missing": list(range(1001, 1025))}}) == checked(home)


def test_a_check_obeys_the_policy(tmp_path):
    assert not checked(site(tmp_path / "a", consortia=("other",))).ready
    assert "only private steps" in checked(site(tmp_path / "b", private_only=True)).problems[""]
    assert "fewer than 40 people" in checked(home := site(tmp_path / "c", min_cohort=40)).steps[0].problem
    assert "no dataset of that name" in checked(home, dataset="../d").problems[""]
