import nibabel as nib
import pytest

from computations.images import write_volume
from tests.examples import vbm
from tests.examples.heads import Head

COARSE = ("--set", "voxel_size=12")


def test_one_scan_becomes_a_bids_dataset_and_is_not_done_twice(commissure, tmp_path):
    scan, out = tmp_path / "sub-ab_ses-1_T1w.nii.gz", tmp_path / "out"
    vbm.write(scan, 0)
    status, printed, _ = commissure("preprocess", "vbm", scan, "--out", out, *COARSE)
    assert (status, "intracranial_volume" in printed) == (0, True)
    (grey,) = out.rglob("*_label-GM_probseg.nii.gz")
    assert grey == out / "sub-ab/ses-1/anat/sub-ab_ses-1_label-GM_probseg.nii.gz"
    assert (nib.load(grey).shape, nib.load(grey).affine.tolist()) == (
        nib.load(scan).shape,
        nib.load(scan).affine.tolist(),
    )
    made = grey.stat().st_mtime_ns
    assert commissure("preprocess", "vbm", scan, "--out", out, *COARSE)[:2] == (0, printed)
    assert grey.stat().st_mtime_ns == made


def test_a_scan_without_an_orientation_is_done_with_a_warning(commissure, tmp_path):
    image = nib.Nifti1Image(Head(size=8).image("T1w"), None)
    image.header.set_zooms((8, 8, 8))
    nib.save(image, tmp_path / "head.nii")
    status, printed, _ = commissure("preprocess", "vbm", tmp_path / "head.nii", "--out", tmp_path / "out", *COARSE)
    assert (status, "Left and right cannot be told" in printed) == (0, True)


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["vbm", "absent.nii.gz"], "does not exist"),
        (["vbm", "head.nii.gz", "--set", "smoothness=4"], "smoothness is not a known setting"),
        (["vbm", "head.nii.gz", "--set", "voxel_size=0.1"], "voxel_size"),
        (["vbm", "head.nii.gz", "--bval", "head.bval"], "no use for --bval"),
        (["dti", "head.nii.gz"], "a 4-D image"),
        (["dti", "head.nii.gz", "--set", "atlas=absent.nii"], "does not exist"),
    ],
)
def test_bad_input_is_named(commissure, tmp_path, monkeypatch, words, complaint):
    monkeypatch.chdir(tmp_path)
    vbm.write(tmp_path / "head.nii.gz", 0)
    status, _, error = commissure("preprocess", *words, "--out", "out")
    assert (status, complaint in error) == (2, True), error


def test_a_dicom_series_gives_the_volumes_of_its_nifti_image(commissure, tmp_path):
    from tests.workers.site.readers.test_scans import dicom

    head = Head(size=8)
    data = head.image("T1w").astype("uint16")
    write_volume(tmp_path / "head.nii.gz", data, head.affine)
    (tmp_path / "series").mkdir()
    x, y, z = head.affine[:3, 3]
    for k, picture in enumerate(data.T):
        geometry = {"ImagePositionPatient": [-x, -y, z + 8 * k], "ImageOrientationPatient": [-1, 0, 0, 0, -1, 0]}
        dicom(tmp_path / "series" / f"{k}.dcm", picture.copy(), Modality="MR", PixelSpacing=[8, 8], **geometry)
    runs = [
        commissure("preprocess", "vbm", tmp_path / name, "--out", tmp_path / "out", *COARSE)
        for name in ("head.nii.gz", "series")
    ]
    assert [status for status, _, _ in runs] == [0, 0], runs
    first, second = (float(printed.split()[1]) for _, printed, _ in runs)
    assert first == pytest.approx(second, rel=0.01)
