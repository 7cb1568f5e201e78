import numpy as np

from tests.workers.site.folders import opened, write
from workers.site.home import Home


def test_site_check_names_each_finding_with_its_place(commissure, tmp_path):
    rows = {f"s{n}": [300 + 9 * n, 90 + n, 1400 + 10 * n] for n in range(12)}
    rows["s1"][1], rows["s2"][1], rows["s3"][1], rows["s4"][1] = -9999, "high\x1b[2J", "12abc", 410
    people = "id,age,iq,ICV\n" + "".join(f"{key},{','.join(map(str, row))}\n" for key, row in rows.items())
    images = {f"{key}_gm.nii": np.ones((2, 2, 2 + (key == "s7"))) for key in [*rows, "stray"] if key != "s5"}
    write(tmp_path, images | {"people.csv": people, "t.csv": "id,x\ns0,1\nnobody,2\n", "s6_gm.nii": "broken"})
    sources = {"gm": {"files": "{subject}_gm.nii"}, "extra": {"table": "t.csv"}, "gone": {"table": "gone.csv"}}
    home = Home.create(tmp_path / "home", "A")
    home.add_dataset(
        "d",
        opened(tmp_path, sources=sources, excluded=[{"person": "s99"}, {"person": "s0", "columns": ["typo"]}]).dataset,
    )

    status, output, error = commissure("site", "check", "--home", home.folder)
    assert (status, error) == (2, "commissure: 5 problems would stop a run that needs the data\n")
    for finding in [
        "12 subjects, 12 people",
        "gm: images on 2×2×2 voxels",
        '"high [2J" in row 4, column "iq" of people.csv is not a number',
        '"12abc" in row 5, column "iq"',
        "s5_gm.nii does not exist",
        "s6_gm.nii cannot be read",
        "gone.csv does not exist",
        "s7_gm.nii: it is on another grid",
        '-9999 in row 3, column "iq" of people.csv looks like a code',
        "looks like months or days rather than years",
        "looks like mL or litres rather than mm³",
        "gm: no subject for stray",
        "extra (t.csv): no subject for nobody",
        "extra (t.csv): nothing for the subjects s1, s10",
        'the exclusion of "s99" matches no subject',
        'names "typo", which is no column or source',
    ]:
        assert finding in output


def test_site_check_names_outliers_and_passes_clean_data(commissure, tmp_path):
    write(tmp_path, {"people.csv": "id,iq\n" + "".join(f"s{n},{410 if n == 4 else 90 + n}\n" for n in range(20))})
    (home := Home.create(tmp_path / "home", "A")).add_dataset("d", opened(tmp_path).dataset)
    status, output, _ = commissure("site", "check", "d", "--home", home.folder)
    assert status == 0 and "Warnings" not in output
    assert output.endswith(
        'Outliers\n    s4: 410 in row 6, column "iq" of people.csv (median 100.5)\n  No problems.\n\n'
    )
