"""What the walks from an empty portal to results share: three hospitals' files, their operators, and an oracle."""

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf

from workers.site.home import Home

SITES = ("North", "Central", "South")
REGIONS = ["Hippocampus", "Amygdala"]


def write_data(folder):
    """Generated people. Each site spells things its own way. Returns all of them as the study declares them."""
    rng, parts = np.random.default_rng(1), []
    for site in SITES:
        people = pd.DataFrame({"age": rng.integers(240, 960, 40) / 12, "sex": ["male", "female"] * 20})
        for region in REGIONS:
            people[region] = 4000 - 9 * people.age + 150 * (people.sex == "male") + rng.normal(0, 90, 40)
        parts.append(people)
        own = {
            "North": {"AGE_MONTHS": (people.age * 12).round(), "gender": people.sex.str[0].str.upper()},
            "Central": {"Age": people.age, "SEX": people.sex.map({"male": 1, "female": 2})},
            "South": {"age": people.age, "sex": people.sex},
        }[site]
        ids = {"participant_id": [f"sub-{site}{n:02}" for n in range(40)]}
        (folder / site).mkdir(parents=True)
        pd.DataFrame(ids | own).to_csv(folder / site / "participants.tsv", sep="\t", index=False)
        pd.DataFrame(ids | dict(people[REGIONS])).to_csv(folder / site / "volumes.csv", index=False)
    return pd.concat(parts)


def operate(commissure, cluster, folder, enrolments):
    """Do what each site's operator does, given each site's `commissure site enrol` command."""

    def site(name, *words):
        status, _, errors = commissure("site", *words, "--home", folder / "homes" / name)
        assert status == 0, errors

    for name, command in enrolments.items():
        assert command.startswith("commissure site enrol ")
        site(name, *command.split()[2:])
        site(name, "add", folder / name, "--name", "clinic")
    for name in enrolments:
        site(name, "trust", "--pin-new")
        cluster.start_site(Home(folder / "homes" / name))
    cluster.wait(lambda: cluster.call("portal.local.operating:have_published", list(enrolments)), "the workers")


def assert_pooled(estimates, people):
    for region in REGIONS:
        fit = smf.ols(f"{region} ~ C(sex, Treatment('male')) + age", people).fit()
        ours = estimates[estimates.outcome == region].set_index("term").loc[["intercept", "sex[female]", "age"]]
        np.testing.assert_allclose(ours[["estimate", "se"]], np.c_[fit.params, fit.bse], rtol=1e-8)
