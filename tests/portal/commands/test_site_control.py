"""`commissure site trust`, `rotate` and `approve`."""

import pytest

from tests.centre import FIT, PRIVATE, TABLE, Centre, refused
from workers.protocol.keys import fingerprint
from workers.site import link


@pytest.fixture
def centre(tmp_path, monkeypatch):
    centre = Centre(tmp_path, approval="site")

    class Portal:
        def __init__(self, home):
            pass

        def peers(self):
            return {"brains": {name: home.identity.public for name, home in centre.homes.items()}}

    monkeypatch.setattr(link, "Link", Portal)
    return centre


@pytest.fixture
def site(centre, commissure):
    return lambda *words, at="A": commissure("site", *words, "--home", centre.homes[at].folder)


def print_of(centre, name):
    return fingerprint(centre.homes[name].identity.public)


def test_a_key_is_pinned_only_with_its_fingerprint(centre, site):
    (centre.homes["A"].folder / "peers.json").unlink()
    assert f"B     {print_of(centre, 'B')}  new" in site("trust")[1]
    assert site("trust", "--pin", f"B={print_of(centre, 'C')}")[0] == 3
    assert site("trust", "--pin", "B")[0] == 3 and centre.homes["A"].peers == {}
    assert site("trust", "--pin", f"B={print_of(centre, 'B').upper()}")[0] == 0
    assert list(centre.homes["A"].peers) == ["B"]
    site("trust", "--pin-new")
    assert list(centre.homes["A"].peers) == ["B", "C"]


def test_a_rotated_key_stops_work_until_it_is_pinned_again(centre, site):
    centre.set_policy()
    assert site("rotate", at="B")[0] == 2
    told = site("rotate", "--yes", at="B")[1].split()[-1]
    assert "changed" in site("trust", "--pin-new")[1]
    assert "keys of B differ" in centre.propose(centre.plan()).waiting
    assert site("trust", "--pin", told)[0] == site("trust", "--pin", told, at="C")[0] == 0
    assert centre.run(FIT).tables


def test_a_revoked_key_can_never_be_pinned_again(centre, site):
    assert site("trust", "--revoke", "B")[0] == 0
    assert site("trust", "--pin", f"B={print_of(centre, 'B')}")[0] == 2
    with refused("peers", "revoked"):
        centre.propose(centre.plan())
    site("rotate", "--yes", at="B")
    site("trust", "--pin-new")
    assert "B" not in centre.homes["A"].peers
    assert "revocation" in site("log")[1]


def test_the_command_line_shows_the_whole_sheet_that_the_portal_gets(centre, site):
    plan = centre.plan(FIT | {"formula": "age + site", "where": {"sex": "female"}}, PRIVATE)
    sheet = centre.propose(plan).sheet
    assert plan.run[:8] in site("approve")[1]
    shown = " ".join(site("approve", plan.run[:8])[1].split())
    fit, table = sheet.steps
    assert fit.selection == "sex is female" and "tells sites apart" in fit.per_site[1] and "ε = 4" in table.privacy
    assert 'formula = "age + site"' in fit.settings
    assert sheet.budget == "The run costs ε = 4 and δ = 1e-06. That leaves ε = 6 of 10."
    said = [sheet.requester, sheet.budget, *sheet.notes, *sheet.peers.values(), *sheet.mapping.values()]
    for step in sheet.steps:
        said += [*step.settings, step.selection, step.privacy, *step.totals, *step.per_site, *step.kept, *step.notes]
    assert [words for words in said if words not in shown] == []
    assert centre.propose(plan).acceptance is None
    assert site("approve", plan.run[:8], "--yes")[0] == 0
    assert centre.propose(plan).acceptance


def test_risks_must_be_accepted_as_such(centre, site):
    plan = centre.plan(FIT, TABLE | {"where": {"rank": [1, 89]}})
    centre.propose(plan)
    assert site("approve", plan.run, "--yes")[0] == 3 and centre.propose(plan).acceptance is None
    assert site("approve", plan.run, "--yes", "--accept-risks")[0] == 0 and centre.propose(plan).acceptance


def test_declining_stops_a_run_under_way(centre, site):
    centre.set_policy()
    run = centre.open().until("design_sums")
    assert site("approve", run.plan.run, "--decline")[0] == 0
    with refused("approval", "declined"):
        run.advance()


def test_the_portals_text_cannot_steer_the_terminal(centre, site):
    plan = centre.plan(requester="an analyst\x1b[2J\r")
    centre.propose(plan)
    assert not {"\x1b", "\r"} & set(site("approve")[1] + site("approve", plan.run)[1] + site("log")[1])
