"""Writes random values in each format that a site can hold.

A writer is `(path, rng, ids, size)`. A format with a file for each subject is given one id.
"""

import gzip
import zipfile

import nibabel as nib
import numpy as np

from benchmarks.cases.genetics import draw_genotypes, write_files

_OFFICE = "http://schemas.openxmlformats.org"


def _rows(rng, ids, columns):
    """Rows of text, in another order than the subjects'. At most 200,000 values are drawn, and then repeated."""
    values = rng.lognormal(2, 0.5, (min(len(ids), 200_000 // columns), columns)).round(3).astype(str).tolist()
    yield ["id", *(f"region_{column}" for column in range(columns))]
    yield from ([ids[row], *values[row % len(values)]] for row in rng.permutation(len(ids)).tolist())


def table(path, rng, ids, columns):
    content = "".join(("," if ".csv" in path.name else "\t").join(row) + "\n" for row in _rows(rng, ids, columns))
    path.write_bytes(gzip.compress(content.encode(), 1) if path.suffix == ".gz" else content.encode())


def workbook(path, rng, ids, columns):
    letters = [chr(64 + column // 26) * (column > 25) + chr(65 + column % 26) for column in range(columns + 1)]

    def cell(row, letter, text):
        value = f"><v>{text}</v>" if text[0].isdigit() else f' t="inlineStr"><is><t>{text}</t></is>'
        return f'<c r="{letter}{row}"{value}</c>'

    def link(kind, target):
        kind = f"{_OFFICE}/officeDocument/2006/relationships/{kind}"
        return f'<Relationships><Relationship Id="r" Type="{kind}" Target="{target}"/></Relationships>'

    rows = "".join(
        f'<row r="{row}">{"".join(map(cell, [row] * len(cells), letters, cells))}</row>'
        for row, cells in enumerate(_rows(rng, ids, columns), 1)
    )
    spaces = f'xmlns="{_OFFICE}/spreadsheetml/2006/main" xmlns:r="{_OFFICE}/officeDocument/2006/relationships"'
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("_rels/.rels", link("officeDocument", "xl/workbook.xml"))
        archive.writestr("xl/_rels/workbook.xml.rels", link("worksheet", "worksheets/sheet1.xml"))
        sheets = '<sheets><sheet name="Data" sheetId="1" r:id="r"/></sheets>'
        archive.writestr("xl/workbook.xml", f"<workbook {spaces}>{sheets}</workbook>")
        archive.writestr("xl/worksheets/sheet1.xml", f"<worksheet><sheetData>{rows}</sheetData></worksheet>")


def stats(path, rng, ids, regions):
    """The size and form of aseg.stats: 22 totals, the regions, and the comments around them."""
    lines = ["# Title Segmentation Statistics"]
    lines += (f"# Measure T{i}, T{i}Vol, The volume of a whole, {rng.lognormal(8):.6f}, mm^3" for i in range(22))
    lines += (f"# TableCol {line // 3 + 1} FieldName  A comment of the usual length " for line in range(55))
    lines += [f"# NRows {regions}", "# ColHeaders  Index SegId NVoxels Volume_mm3 StructName normMean normStdDev"]
    volumes = enumerate(rng.lognormal(8, 1, regions))
    lines += (f"{i:3} {i:3} {v:9.0f} {v:10.1f}  Region-{i:<26} 43.2547    13.2951 " for i, v in volumes)
    path.write_text("\n".join(lines) + "\n")


def cat12(path, rng, ids, regions):
    names = "".join(f"<item>r{region}</item>\n" for region in range(regions))
    data = "".join(f"<{v}>[{';'.join(rng.lognormal(size=regions).astype(str))}]</{v}>\n" for v in ("Vgm", "Vwm"))
    path.write_text(f"<S><neuromorphometrics><names>{names}</names><data>{data}</data></neuromorphometrics></S>")


def volume(path, rng, ids, shape):
    """Noise within an ellipsoid, and zero around it."""
    inside = sum(np.square(axis) for axis in np.ix_(*(np.linspace(-1.3, 1.3, size) for size in shape))) < 1
    kind = nib.MGHImage if path.suffix == ".mgz" else nib.Nifti1Image
    kind(rng.random(shape, np.float32) * inside, np.diag([2.0, 2, 2, 1])).to_filename(path)


def surface(path, rng, ids, vertices):
    values = rng.random((2, vertices), np.float32)
    if path.suffix == ".gii":
        image = nib.GiftiImage(darrays=[nib.gifti.GiftiDataArray(values[0])])
    elif path.suffix == ".mgh":
        image = nib.MGHImage(values[0, :, None, None], np.eye(4))
    else:
        every = np.arange(vertices)
        left, right = (nib.cifti2.BrainModelAxis.from_surface(every, vertices, f"Cortex{s}") for s in ("Left", "Right"))
        image = nib.Cifti2Image(values.reshape(1, -1), (nib.cifti2.ScalarAxis(["thickness"]), left + right))
        image.nifti_header.set_intent("ConnDenseScalar")
    image.to_filename(path)


def series(path, rng, ids, shape):
    if path.suffix == ".npy":
        np.save(path, rng.normal(size=shape))
    else:
        np.savetxt(path, rng.normal(size=shape), "%.6f", "\t", header="\t".join(f"r{j}" for j in range(shape[1])))


def plink(path, rng, ids, variants):
    listed = (f"1\trs{number}\t0\t{number + 1}\tA\tG\n" for number in range(variants))
    write_files(path, ids, listed, draw_genotypes(rng, len(ids), variants))


def _slices(rng, count, highest):
    """Smooth, with some noise, as a scan is."""
    for _ in range(count):
        coarse = np.kron(rng.integers(0, highest * 15 // 16, (16, 16)), np.ones((32, 32), int))
        yield coarse + rng.integers(0, highest // 16, coarse.shape)


def pictures(path, rng, ids, count):
    from PIL import Image

    path.mkdir()
    for number, pixels in enumerate(_slices(rng, count, 256)):
        Image.fromarray(pixels.astype(np.uint8)).save(
            path / f"{number}.{path.name.rpartition('_')[2]}", compress_level=1
        )


def dicom(path, rng, ids, count):
    import pydicom

    path.mkdir()
    for number, pixels in enumerate(_slices(rng, count, 4096)):
        one = pydicom.Dataset()
        one.update({"SOPClassUID": pydicom.uid.CTImageStorage, "SeriesInstanceUID": "1.3", "Modality": "CT"})
        one.update({"ImagePositionPatient": [0, 0, 3 * number], "ImageOrientationPatient": [1, 0, 0, 0, 1, 0]})
        one.update({"PixelSpacing": [0.7, 0.7], "RescaleSlope": 1, "RescaleIntercept": -1024})
        one.set_pixel_data(pixels.astype(np.uint16), "MONOCHROME2", 16)
        one.save_as(path / f"{number}.dcm", enforce_file_format=True)
