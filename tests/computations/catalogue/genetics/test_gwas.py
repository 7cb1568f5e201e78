import json
from math import comb

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from computations.catalogue.genetics import scan
from computations.catalogue.genetics.quality import Counts, out_of_equilibrium
from computations.errors import BadInput, Refusal
from computations.sites import Sites
from tests.examples.gwas import example
from workers.simulator.checks import result_survives_replay
from workers.simulator.simulation import simulate


def run(case, folder):
    simulate(case.write(folder / "data"), folder / "out")
    return pd.read_csv(folder / "out/scan/associations.csv", index_col="variant")


def imputed(case):
    calls = np.where(case.values["chip"].calls < 0, np.nan, case.values["chip"].calls)
    return np.where(np.isnan(calls), np.nanmean(calls, axis=1, keepdims=True), calls)


def assert_equals_statsmodels(found, case, *more):
    values, binary = case.values, case.variables["trait"]["type"] == "category"
    tested = found.dropna(subset="estimate")
    assert len(tested) > 0.8 * len(found)
    for dosage, (_, name, _, counted, _) in zip(imputed(case), values["chip"].variants, strict=True):
        if name in tested.index:
            dosage = dosage if tested.effect_allele[name] == counted else 2 - dosage
            x = sm.add_constant(np.column_stack([dosage, values["age"], values["sex"] == "female", *more]))
            fit = sm.Logit(values["trait"] == "case", x).fit(disp=0) if binary else sm.OLS(values["trait"], x).fit()
            expected = [fit.params[1], fit.bse[1], fit.pvalues[1]]
            np.testing.assert_allclose(tested.loc[name, ["estimate", "se", "p"]].astype(float), expected, rtol=1e-6)
            assert dosage.mean() <= 1 and tested.frequency[name] == pytest.approx(dosage.mean() / 2, abs=0.00501)


@pytest.mark.parametrize("binary", [False, True], ids=["linear", "logistic"])
def test_blocks_with_missing_calls_equal_statsmodels(tmp_path, monkeypatch, binary):
    monkeypatch.setattr(scan, "BLOCK_VALUES", 150)
    case = example(people=301, binary=binary, ancestry=0)
    assert_equals_statsmodels(run(case, tmp_path), case)


@pytest.mark.parametrize("binary", [False, True], ids=["linear", "logistic"])
def test_ancestry_components_equal_a_pooled_decomposition(tmp_path, binary):
    case = example(people=200, variants=120, binary=binary, ancestry=3)
    found, dosages = run(case, tmp_path), imputed(case)
    mean = dosages.mean(axis=1, keepdims=True)
    z = ((dosages - mean) / np.sqrt(mean * (1 - mean / 2)))[found.estimate.notna()]
    _, singular, scores = np.linalg.svd(z, full_matrices=False)
    assert_equals_statsmodels(found, case, scores[:3].T)
    explained = pd.read_csv(tmp_path / "out/scan/ancestry.csv").explained
    np.testing.assert_allclose(explained, singular[:3] ** 2 / (z**2).sum())


def test_ancestry_components_remove_inflation(tmp_path):
    inflation = []
    for components in (0, 1):
        run(example(people=400, variants=1500, ancestry=components), folder := tmp_path / str(components))
        inflation.append(pd.read_csv(folder / "out/scan/summary.csv").genomic_inflation[0])
    assert inflation[0] > 1.5 and 0.85 < inflation[1] < 1.15
    assert "Genomic inflation" in json.loads((tmp_path / "0/out/scan/result.json").read_text())["warnings"][0]


def test_swapped_flipped_and_reordered_variants_change_nothing(tmp_path):
    def relist(site, variants, calls):
        for j, variant in enumerate(variants):
            if (site == "B" and j % 2) or (site == "C" and j % 3):
                variant[3:], calls[j] = variant[:2:-1], np.where(calls[j] < 0, -1, 2 - calls[j])
            if site == "C" and j % 4:
                variant[3:] = ["tgca"["ACGT".index(allele)] for allele in variant[3:]]
                variant[0] = f"chr{variant[0]}"
        return (variants[::-1], calls[::-1]) if site == "B" else (variants, calls)

    plain, altered = example(ancestry=0), example(ancestry=0)
    altered.values["chip"].alter = relist
    pd.testing.assert_frame_equal(run(altered, tmp_path / "a"), run(plain, tmp_path / "b"), rtol=1e-9)
    assert "C reports 45 variants on the other strand" in (tmp_path / "a/out/scan/result.json").read_text()


def test_variants_that_cannot_be_aligned_are_dropped_and_counted(tmp_path):
    def relist(site, variants, calls):
        variants[1][3:], variants[2][3:], variants[7][3:] = "AT", "GC", ["ATT", "A"]
        if site == "B":
            variants[3][3:], variants[4][1], variants[5][0], variants[6][1] = "TG", "private", 9, "rs8"
        if site == "A":  # Nobody here has the first allele, so PLINK does not know it.
            variants[10][3] = "0"
        return variants, calls

    case = example(ancestry=0)
    case.values["chip"].alter = relist
    case.values["chip"].calls[10, case.split([1, 1, 1]) == 0] = 0
    case.steps[0]["hardy_weinberg"] = 0
    found = run(case, tmp_path)
    assert set(found.index) == {f"rs{j}" for j in range(60)} - {"rs1", "rs2", "rs3", "rs4", "rs5", "rs6", "rs8"}
    assert {found.effect_allele["rs7"], found.other_allele["rs7"]} == {"ATT", "A"} and found.p["rs10"] > 0
    assert_equals_statsmodels(found.drop("rs7"), case)
    fates = pd.read_csv(tmp_path / "out/scan/variants.csv", index_col=0).variants
    assert fates.filter(like="dropped").to_dict() == {
        "dropped: not at every site": 3,
        "dropped: listed twice at a site": 1,
        "dropped: on different chromosomes": 1,
        "dropped: strand-ambiguous (A/T or C/G)": 2,
        "dropped: alleles do not match": 1,
    }
    assert "private" not in (tmp_path / "out/report.html").read_text().split("<body")[1].replace("privately", "")


def test_variants_with_other_names_match_by_position(tmp_path):
    case = example(ancestry=0)
    case.values["chip"].alter = lambda site, variants, calls: (
        variants if site == "A" else [[c, site + name, *rest] for c, name, *rest in variants],
        calls,
    )
    with pytest.raises(BadInput, match="match_by"):
        run(case, tmp_path / "by name")
    case.steps[0]["match_by"] = "position"
    assert_equals_statsmodels(run(case, tmp_path), case)


def test_each_exclusion_keeps_its_row_with_the_reason_and_no_numbers(tmp_path):
    case = example(people=400, missing=0, ancestry=0)
    calls, person = case.values["chip"].calls, np.arange(400)
    calls[1], calls[2], calls[3], calls[4] = person < 4, 2 - (person < 2), 1 + (person < 3), 2
    calls[5], calls[6, :30], calls[7], calls[8] = person < 6, -1, 2 * (person < 150), case.values["sex"] == "female"
    calls[9], calls[59], case.values["chip"].variants[59] = person < 9, calls[7], ("23", "rs59", 1, "A", "G")
    case.steps[0]["hardy_weinberg"] = 1e-30
    found = run(case, tmp_path)
    reasons = ["withheld"] * 3 + ["same for everyone", "too rare", "missing calls", "Hardy", "covariates explain"]
    assert all(reason in note for reason, note in zip(reasons, found.note.iloc[1:9], strict=True))
    assert found.iloc[1:9][["frequency", "estimate", "se", "statistic", "p"]].isna().all(axis=None)
    assert found.p.iloc[9:].notna().all()


def test_separation_and_small_cells_are_reported_for_the_variant_alone(tmp_path):
    case = example(people=300, missing=0, binary=True, ancestry=0, hardy_weinberg=0)
    calls, female = case.values["chip"].calls, case.values["sex"] == "female"
    calls[1] = (case.values["trait"] == "case") & (np.arange(300) < 80)
    calls[2] = (~female & (np.arange(300) < 80)) | (female & (female.cumsum() < 3))
    calls[3] = female
    found = run(case, tmp_path)
    assert ["converge" in found.note["rs1"], "withheld" in found.note["rs2"], "explain" in found.note["rs3"]] == [1] * 3
    assert found.p.isna().sum() == 3


def rare_genotypes():
    """Σ w g² − Σ w g would be twice the weight of the homozygotes, or a multiple of that of the missing calls."""
    case = example(people=300, missing=0, binary=True, ancestry=0, hardy_weinberg=0)
    calls, person = case.values["chip"].calls, np.arange(300)
    calls[1:7] = person < 80
    calls[1, 0], calls[2, :4], calls[3, :2], calls[4, :5], calls[5, :5], calls[5, 5] = 2, 2, -1, 2, 2, -1
    return case


def test_a_logistic_scan_withholds_what_would_give_the_weights_of_a_few_homozygotes(tmp_path):
    found = run(case := rare_genotypes(), tmp_path)
    assert found.index[found.p.isna()].tolist() == ["rs1", "rs2", "rs3"]
    assert found.note.dropna().str.contains("one of its genotypes").all()
    assert_equals_statsmodels(found, case)


def lone_female_carrier():
    """The sum of dosage × age × female would be her age."""
    case = example(people=300, missing=0, ancestry=0, formula="age * sex")
    female = case.values["sex"] == "female"
    case.values["chip"].calls[1] = np.where(female, female.cumsum() == 1, np.arange(300) < 80)
    return case


def test_a_linear_scan_withholds_what_would_give_the_measures_of_a_few_carriers(tmp_path):
    found = run(case := lone_female_carrier(), tmp_path / "interaction")
    assert found.index[found.p.isna()].tolist() == ["rs1"] and "withheld" in found.note["rs1"]
    assert_equals_statsmodels(found, case, case.values["age"] * (case.values["sex"] == "female"))
    case.steps[0]["formula"] = "age + sex"
    assert run(case, tmp_path / "plain").p.notna().all()
    case.values["trait"] *= case.values["sex"] == "female"
    assert "withheld" in run(case, tmp_path / "sparse outcome").note["rs1"]


@pytest.mark.parametrize("case", [rare_genotypes, lone_female_carrier])
def test_a_site_refuses_such_sums_whatever_the_centre_asks(tmp_path, monkeypatch, case):
    original = Sites.sum

    async def blind(sites, step, *args, **kwargs):
        total = await original(sites, step, *args, **kwargs)
        return total + 10 if step.name.endswith(".carrier_counts") else total

    monkeypatch.setattr(Sites, "sum", blind)
    with pytest.raises(Refusal, match="too few"):
        run(case(), tmp_path)


def test_nearly_collinear_covariates_keep_their_digits_in_a_logistic_scan(tmp_path):
    case = example(people=301, variants=20, binary=True, ancestry=0, formula="age + sex + again")
    case.variables["again"] = {"type": "number"}
    case.values["again"] = case.values["age"] + np.random.default_rng(0).normal(0, 0.25, 301)
    assert_equals_statsmodels(run(case, tmp_path), case, case.values["again"])


def test_a_site_refuses_sums_over_a_rare_variant_whatever_the_centre_asks(tmp_path, monkeypatch):
    monkeypatch.setattr("computations.catalogue.genetics.gwas.exclusions", lambda *_: {"": np.zeros(60, bool)})
    case = example(ancestry=0)
    case.values["chip"].calls[5] = np.arange(150) < 4
    with pytest.raises(Refusal, match="5 carriers"):
        run(case, tmp_path)


def test_a_logistic_scan_in_blocks_survives_restarts(tmp_path, monkeypatch):
    monkeypatch.setattr(scan, "BLOCK_VALUES", 300)
    result_survives_replay(example(binary=True, ancestry=0), tmp_path)


def test_genotyped_people_outside_the_cohort_do_not_count(tmp_path):
    case = example(people=400, binary=True, ancestry=0, where={"age": [18, 60]})
    found, kept = run(case, tmp_path), case.values["age"] <= 60
    case.values["chip"].calls = case.values["chip"].calls[:, kept]
    case.values |= {name: case.values[name][kept] for name in ("age", "sex", "trait")}
    assert_equals_statsmodels(found, case)


def test_a_site_with_two_women_takes_part(tmp_path):
    case = example(people=300, ancestry=0)
    first = np.flatnonzero(case.split([1, 1, 1]) == 0)
    case.values["sex"][first[:2]], case.values["sex"][first[2:]] = "female", "male"
    assert_equals_statsmodels(run(case, tmp_path), case)


def test_fewer_than_five_cases_are_refused(tmp_path):
    case = example(binary=True, ancestry=0)
    case.values["trait"] = np.where(np.arange(150) < 4, "case", "control")
    with pytest.raises(Refusal, match=r"trait\[case\]"):
        run(case, tmp_path)


def test_repeated_visits_are_bad_input(tmp_path):
    case = example()
    case.person = np.arange(150) // 2
    with pytest.raises(BadInput, match="one row a person"):
        run(case, tmp_path)


@pytest.mark.parametrize("threshold", [0.05, 1e-3, 1e-6])
def test_hardy_weinberg_equals_enumeration_in_whole_numbers(threshold):
    tables = [(a, b, 40 - a - b) for a in range(41) for b in range(41 - a)]
    ways = {(a, b, c): comb(40, a) * comb(40 - a, b) * 2**b for a, b, c in tables}
    expected = []
    for a, b, c in tables:
        alike = [count for table, count in ways.items() if 2 * table[0] + table[1] == 2 * a + b]
        expected.append(sum(count for count in alike if count <= ways[a, b, c]) / sum(alike) < threshold)
    assert list(out_of_equilibrium(Counts(np.array(tables).T), threshold)) == expected


def test_a_lone_case_within_a_group_is_refused(tmp_path):
    case = example(binary=True, ancestry=0)
    women = np.flatnonzero(case.values["sex"] == "female")
    case.values["trait"][women[0]], case.values["trait"][women[1:]] = "case", "control"
    with pytest.raises(Refusal, match=r"trait\[case\] and sex\[female\]"):
        run(case, tmp_path)
