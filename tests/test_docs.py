import re
from pathlib import Path

import numpy as np
import pytest

from computations.reference import reference_page

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]


def test_the_reference_is_that_of_the_parameter_models():
    remedy = "run: commissure computations --all > docs/reference.md"
    assert (ROOT / "docs/reference.md").read_text(encoding="utf-8") == reference_page(), remedy


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    targets = re.findall(
        r"\]\((?!https?:|#)([^)#\s]+)", re.sub(r"(?s)```.*?```|`[^`\n]*`", "", page.read_text("utf-8"))
    )
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_tutorials_study_runs_on_the_files_that_it_describes(tmp_path, commissure, read_rows):
    (study,) = re.findall(r"(?s)```toml\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(encoding="utf-8"))
    (tmp_path / "study.toml").write_text(study)
    rng = np.random.default_rng(0)
    for site in ("north", "central", "south"):
        (tmp_path / site).mkdir()
        people = ["id,age_months,sex,group" if site == "south" else "id,age,sex,group"]
        volumes = ["Measure:volume\tLeft-Hippocampus\tRight-Hippocampus"]
        for i in range(20):
            age = rng.integers(240, 900) if site == "south" else 20 + 2 * i
            sex = {"north": ["male", "female"], "central": "MF", "south": "12"}[site][i % 2]
            people.append(f"s{i},{age},{sex},{['control', 'patient'][i % 4 // 2]}")
            volumes.append("\t".join([f"s{i}", *map(str, rng.normal(4000 - 400 * (i % 4 // 2), 50, 2))]))
        (tmp_path / site / "people.csv").write_text("\n".join(people))
        (tmp_path / site / "aseg.tsv").write_text("\n".join(volumes))
    assert commissure("simulate", tmp_path / "study.toml", "--out", tmp_path / "results")[0] == 0
    rows = read_rows(tmp_path / "results/volumes/estimates.csv")
    assert [float(r["estimate"]) for r in rows if r["term"] == "group[patient]"] == pytest.approx([-400] * 2, abs=50)
