import nibabel as nib
import numpy as np
import pytest
from PIL import Image

from tests.workers.site.folders import refused, write
from workers.site.readers.scans import read_scan

pydicom = pytest.importorskip("pydicom")
STORED = np.arange(4 * 6 * 8, dtype=np.uint16).reshape(4, 6, 8)


def holder(**fields):
    dataset = pydicom.Dataset()
    dataset.update(fields)
    return dataset


def dicom(path, pixels, compress=None, **fields):
    dataset = holder(
        SOPClassUID=pydicom.uid.CTImageStorage, SOPInstanceUID="1.2", SeriesInstanceUID="1.3", Modality="CT"
    )
    dataset.set_pixel_data(pixels, "MONOCHROME2", 16)
    if compress:
        dataset.compress(compress)
    dataset.update(fields)
    dataset.save_as(path, enforce_file_format=True)


def plane(z):
    geometry = {
        "ImagePositionPatient": [10, 20, z],
        "ImageOrientationPatient": [1, 0, 0, 0, 1, 0],
        "PixelSpacing": [0.5, 0.7],
    }
    return geometry | {"RescaleSlope": 2, "RescaleIntercept": -1024}


def series(folder, positions=(0, 3, 6, 9), **settings):
    for name, index in zip("ABCD", (2, 0, 3, 1), strict=True):
        dicom(folder / name, STORED[index], InstanceNumber=ord(name), **plane(positions[index]), **settings)


def assert_the_series(volume):
    np.testing.assert_array_equal(volume.data.T, STORED * 2.0 - 1024)
    np.testing.assert_allclose(volume.affine, [[-0.7, 0, 0, -10], [0, -0.5, 0, -20], [0, 0, 3, 0], [0, 0, 0, 1]])
    assert volume.unit == "HU"


@pytest.mark.parametrize("compress", [None, pydicom.uid.RLELossless])
def test_slices_are_ordered_by_position_and_not_by_name_or_number(tmp_path, compress):
    series(tmp_path, compress=compress)
    assert_the_series(volume := read_scan(tmp_path))
    assert volume.warnings == ()


def test_frames_of_one_file_are_ordered_by_position(tmp_path):
    order, own = [3, 1, 0, 2], plane(0)
    shared = holder(
        PlaneOrientationSequence=[holder(ImageOrientationPatient=own["ImageOrientationPatient"])],
        PixelMeasuresSequence=[holder(PixelSpacing=own["PixelSpacing"])],
        PixelValueTransformationSequence=[holder(RescaleSlope=2, RescaleIntercept=-1024)],
    )
    frames = [holder(PlanePositionSequence=[holder(ImagePositionPatient=[10, 20, 3 * z])]) for z in order]
    dicom(
        tmp_path / "all.dcm",
        STORED[order],
        SharedFunctionalGroupsSequence=[shared],
        PerFrameFunctionalGroupsSequence=frames,
    )
    assert_the_series(read_scan(tmp_path / "all.dcm"))


def test_scouts_shorter_series_and_junk_are_set_aside(tmp_path):
    series(write(tmp_path, {"Thumbs.db": "junk"}))
    dicom(tmp_path / "scout", STORED[0], ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"], **plane(1))
    dicom(tmp_path / "other", STORED[0], SeriesInstanceUID="1.4", **plane(2))
    assert_the_series(volume := read_scan(tmp_path))
    assert "2 series" in volume.warnings[0] and "Thumbs.db" in volume.warnings[1]


def test_gaps_are_reported_and_repeated_positions_refused(tmp_path):
    series(tmp_path, (0, 3, 6, 12))
    assert read_scan(tmp_path).warnings == ("The slices have gaps: they lie 3 to 6 mm apart.",)
    series(tmp_path, (0, 3, 3, 6))
    with refused("lie at the same position"):
        read_scan(tmp_path)


def test_a_cut_slice_is_named_or_refused(tmp_path):
    series(tmp_path)
    write(tmp_path, {"C": (tmp_path / "C").read_bytes()[:-20]})
    volume = read_scan(tmp_path)
    assert volume.data.shape == (8, 6, 3) and "C cannot be read as DICOM" in volume.warnings[0]
    with refused("C cannot be read as DICOM"):
        read_scan(tmp_path, whole=True)


def test_a_header_that_claims_a_vast_slice_is_refused(tmp_path):
    dicom(tmp_path / "a.dcm", STORED[0], Rows=65535, Columns=65535, **plane(0))
    with refused("pixels, and the limit is"):
        read_scan(tmp_path)


def test_pictures_are_ordered_by_their_numbers(tmp_path):
    for number in (10, 9, 11, 8):
        Image.fromarray(STORED[number - 8].astype(np.uint8)).convert("RGB").save(tmp_path / f"slice{number}.png")
    volume = read_scan(tmp_path)
    np.testing.assert_array_equal(volume.data.T, STORED)
    assert (volume.unit, volume.warnings) == ("", ())


def test_a_folder_without_a_readable_slice_is_refused(tmp_path):
    with refused("holds no slices"):
        read_scan(tmp_path)
    with refused("0.jpg cannot be read as a picture"):
        read_scan(write(tmp_path, {"0.jpg": b"\xff\xd8\xff"}))


def test_a_volume_is_turned_as_dicom_slices_are(tmp_path):
    series(tmp_path)
    volume = read_scan(tmp_path)
    nib.as_closest_canonical(nib.Nifti1Image(volume.data, volume.affine)).to_filename(tmp_path / "ct.nii.gz")
    assert_the_series(read_scan(tmp_path / "ct.nii.gz"))
