import json

from computations.variables import Variable
from consortia import suggestions
from consortia.exchange import receiving
from consortia.suggestions import Candidate
from workers.protocol.dictionary import ColumnEntry, DatasetEntry
from workers.protocol.messages import Checked

SEX = Variable(type="category", levels=("male", "female"))


def test_names_sidecars_and_units_give_a_mapping(world):
    path = f"studies/{world.study.pk}/"
    world.api("analyst")("PUT", path + "variables/age/", {"settings": {"type": "number", "unit": "years"}})
    found = world.api("steward")("GET", path + "mappings/North/suggestion/")["mapping"]["variables"]
    assert (found["age"]["column"], found["age"]["divide_by"]) == ("AGE_MONTHS", 12)
    assert (found["sex"]["column"], found["sex"]["levels"]) == ("gender", {"1": "male", "2": "female"})
    assert (found["volumes"]["source"], found["scans"]["source"]) == ("volumes", "grey matter")


def test_features_come_from_the_table_that_holds_their_columns(world):
    tables = {"subjects": "Left-Hippocampus", "people": "age"}
    sources = [{"name": n, "type": "table", "columns": [{"name": c, "type": "number"}]} for n, c in tables.items()]
    settings = {"type": "features", "columns": ["*-Hippocampus"]}
    world.api("analyst")("PUT", f"studies/{world.study.pk}/variables/volumes/", {"settings": settings})
    world.study.refresh_from_db()
    found = suggestions.suggest(world.study, world.site, DatasetEntry.parse({"name": "d", "sources": sources}, "test"))
    assert found.variables["volumes"].source == "subjects"


def test_initials_are_recoded_but_bare_numbers_are_never_guessed():
    def levels(*codes):
        return suggestions.supply_from(
            SEX, Candidate("subjects", ColumnEntry(name="sex", type="category", levels=codes))
        ).levels

    assert levels("F", "M", "X") == {"F": "female", "M": "male"}
    assert levels("1", "2") == {}


def test_an_earlier_mapping_that_passed_its_check_is_offered_again(world):
    steward, chosen = world.api("steward"), {"column": "scanner", "levels": {"old": "male", "new": "female"}}
    steward("PUT", f"studies/{world.study.pk}/mappings/North/", {"dataset": "clinic", "variables": {"sex": chosen}})
    receiving.receive("North", Checked(ticket=world.study.mappings.get(site=world.site).ticket))
    second = world.api("analyst")("POST", "consortia/brains/studies/", {"template": "voxelwise"})
    found = steward("GET", f"studies/{second['id']}/mappings/North/suggestion/")["mapping"]["variables"]
    assert found["sex"].items() >= chosen.items() and "diagnosis" not in found


def test_the_page_saves_recoding_and_conversion_and_forgets_them_with_their_column(world):
    browser, path = world.browser("steward"), f"/studies/{world.study.pk}/mappings/North/"
    age, gender, scanner = (json.dumps(["subjects", name]) for name in ("AGE_MONTHS", "gender", "scanner"))
    form = {"age.source": age, "age.drawn": age, "age.divide_by": "12", "age.missing": "-9999, 0"}
    form |= {"sex.source": gender, "sex.drawn": gender, "sex.code": ["1", "2"], "sex.level": ["female", "male"]}

    def saved(changes):
        assert browser.post(path, form | changes).status_code == 302
        return world.study.mappings.get(site=world.site).mapping.variables

    supplies = saved({"sex.levels": "f = female"})
    assert (supplies["age"].divide_by, supplies["age"].missing) == (12, ("-9999", "0"))
    assert supplies["sex"].levels == {"1": "female", "2": "male", "f": "female"}
    assert saved({"sex.source": scanner})["sex"].levels == {}
    assert "Not saved" in browser.post(path, form | {"age.divide_by": "twelve"}).text


def test_a_column_that_is_taken_by_its_own_name_is_not_shown_as_a_suggestion(world):
    study, step = f"studies/{world.study.pk}/", {"outcomes": "volumes", "formula": "age_months"}
    world.api("analyst")("PUT", study + "variables/age_months/", {"settings": {"type": "number"}})
    world.api("analyst")("PUT", study + "steps/third/", {"computation": "regression", "parameters": step})
    rows = {row.name: row for row, _ in world.browser("steward").get(f"/{study}mappings/North/").context["rows"]}
    assert rows["age"].suggested and not rows["age_months"].suggested
    assert rows["age_months"].column.name == "AGE_MONTHS"
