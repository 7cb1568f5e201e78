import numpy as np
import pytest

from tests.workers.site.folders import aparc, aseg, write
from workers.site.discovery import discover
from workers.site.holdings import Holdings
from workers.site.home import Home
from workers.site.inspection import inspect

IDS = [f"sub-{number:02d}" for number in range(1, 7)]
IMAGE = np.ones((2, 2, 2))
PARTICIPANTS = {"participants.tsv": "participant_id\tage\n" + "".join(f"{key}\t30\n" for key in IDS)}
PREPARED = "derivatives/fmriprep/{subject}/func/{subject}_task-rest_space-MNI152NLin2009cAsym_desc-preproc_bold.nii.gz"
LAYOUTS = {
    "FreeSurfer alone": (
        {},
        {
            "@/stats/aseg.stats": aseg(4000),
            "@/stats/lh.aparc.stats": aparc("lh", 2),
            "@/stats/rh.aparc.stats": aparc("rh", 2),
            "@/mri/T1.mgz": "",
        },
        {"aparc": "{subject}/stats/?h.aparc.stats", "aseg": "{subject}/stats/aseg.stats"},
    ),
    "BIDS with fMRIPrep": (
        PARTICIPANTS,
        {
            "@/anat/@_T1w.nii.gz": IMAGE,
            PREPARED.replace("{subject}", "@"): IMAGE,
            "derivatives/fmriprep/@/anat/@_desc-brain_mask.nii.gz": IMAGE,
        },
        {
            "T1w": "{subject}/anat/{subject}_T1w.nii.gz",
            "task-rest_space-MNI152NLin2009cAsym_desc-preproc_bold": PREPARED,
        },
    ),
    "BIDS with sessions": (
        PARTICIPANTS,
        {"@/ses-1/anat/@_ses-1_T1w.nii.gz": IMAGE, "@/ses-2/anat/@_ses-2_T1w.nii.gz": IMAGE},
        {"T1w": "{participant_id}/{session_id}/anat/{subject}_T1w.nii.gz"},
    ),
    "BIDS without a table": (
        {},
        {"@/anat/@_T1w.nii.gz": IMAGE},
        {"T1w": "sub-{subject}/anat/sub-{subject}_T1w.nii.gz"},
    ),
    "CAT12 and SPM": (
        {"covariates.csv": PARTICIPANTS["participants.tsv"].replace("sub-", "")},
        {
            "mri/mwp1@_T1w.nii": IMAGE,
            "mri/y_@_T1w.nii": IMAGE,
            "smwc2@.nii": IMAGE,
            "report/cat_@_T1w.xml": "<S><subjectmeasures><vol_TIV>1</vol_TIV></subjectmeasures></S>",
        },
        {
            "grey matter (mwp1)": "mri/mwp1sub-{subject}_T1w.nii",
            "white matter (smwc2)": "smwc2sub-{subject}.nii",
            "cat_T1w": "report/cat_sub-{subject}_T1w.xml",
        },
    ),
    "COINSTAC": (
        {"site1_Covariate.csv": "freesurferfile,age\n" + "".join(f"s{key}_aseg_stats.txt,30\n" for key in IDS)},
        {"s@_aseg_stats.txt": "Measure:volume\ts\nCSF\t7\n"},
        {"measures": "{subject}"},
    ),
    "time series": (PARTICIPANTS, {"@_rois.csv": "a,b\n1,2\n3,5\n"}, {"rois": "{subject}_rois.csv"}),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_layout_is_recognised_and_reads_without_a_problem(tmp_path, layout):
    tables, own, expected = LAYOUTS[layout]
    dataset = discover(write(tmp_path, tables | {name.replace("@", key): own[name] for name in own for key in IDS}))
    assert {name: source.files for name, source in dataset.sources.items()} == expected
    report = inspect(holdings := Holdings(dataset))
    assert (len(set(holdings.persons)), report.problems, report.warnings) == (6, [], [])


def test_the_key_is_the_column_that_other_tables_know(tmp_path):
    visits = "Subject,Scan,age\n" + "".join(f"p{n // 2},{f'scan{n}' if n < 8 else 'no_scan'},30\n" for n in range(10))
    tables = {
        f"{side}.thickness.tsv": f"id\t{side}_a\n" + "".join(f"scan{n}\t2\n" for n in range(8)) for side in ("lh", "rh")
    }
    dataset = discover(
        write(tmp_path, tables | {"visits.csv": visits, "exclusions.csv": "person\np1\n", "other.csv": "a,b\nx,1\n"})
    )
    assert (dataset.subjects.key, dataset.subjects.person, dataset.missing) == ("Scan", "Subject", ("no_scan",))
    assert (dataset.sources["thickness"].tables, list(dataset.sources), dataset.exclusions) == (
        tuple(tables),
        ["thickness"],
        "exclusions.csv",
    )


def test_site_add_keeps_exclusions_and_gives_a_folder_one_name(commissure, tmp_path):
    home, folder = Home.create(tmp_path / "home", "A"), write(tmp_path / "my data", PARTICIPANTS)

    def site(*words):
        return commissure("site", *words, "--home", home.folder)

    assert site("add", folder)[0] == site("exclude", "my-data", "sub-01")[0] == 0
    for words, message in [
        ((), "already"),
        (("--name", "b"), "is the dataset my-data"),
        (("--name", "../b"), "cannot name"),
    ]:
        status, _, error = site("add", folder, *words)
        assert status == 2 and message in error
    assert site("add", folder, "--replace")[0] == 0 and home.dataset("my-data").excluded
    assert "holds no table of subjects" in site("add", write(tmp_path / "empty", {"a.pdf": ""}))[2]
