"""The stages of one diffusion series."""

import numpy as np
from nibabel.streamlines import TckFile, Tractogram

from computations.arrays import Array, Mask
from computations.catalogue.preprocessing import eddy, motion, regions, space, tensors
from computations.catalogue.preprocessing.derivatives import Derivatives
from computations.catalogue.preprocessing.dti import Dti, map_name
from computations.catalogue.preprocessing.normalisation import Normalisation, normalise
from computations.catalogue.preprocessing.pipeline import References
from computations.catalogue.preprocessing.review import review
from computations.catalogue.preprocessing.scans import Scan
from computations.catalogue.preprocessing.tissues import WHITE
from computations.catalogue.preprocessing.tracking import track
from computations.cohort import Volume
from computations.errors import BadInput
from computations.sidecars import read_sidecar


def atlas_of(references: References) -> regions.Atlas:
    own = references.attachments.get("atlas")
    return regions.attached_atlas(own) if own else regions.lobes(references.templates)


def preprocess_series(settings: Dti, scan: Scan, references: References, made: Derivatives) -> None:
    run = scan.read(dimensions=4)
    gradients = eddy.read_gradients(scan.file("bval"), scan.file("bvec"), run)
    if settings.correct_motion:
        gradients = _correct(run, gradients, scan, made)
    plain = Volume(run.data[..., gradients.unweighted].mean(axis=3), run.affine)
    way = normalise(plain, "b0", scan.read_t1(), references.templates, settings.voxel_size)
    brain = way.on_scan(Volume(way.anatomy.brain.astype(np.float32), way.anatomy.corrected.affine)) > 0.5

    # All voxels are fitted, so that the maps have no false edge where the mask errs.
    field = tensors.fit_tensors(np.moveaxis(run.data, -1, 0).reshape(run.data.shape[3], -1), gradients.design())
    values = tensors.eigenvalues(field)
    maps = {
        name: Volume(one.reshape(brain.shape).astype(np.float32), run.affine)
        for name, one in tensors.scalars(values).items()
    }
    white = Volume(way.on_scan(way.anatomy.tissue(WHITE)), run.affine)
    review(made, way, Volume(maps["fa"].data * brain, run.affine), white)
    made.measures["white_matter_fa"] = float(np.average(maps["fa"].data, weights=white.data))

    inside = brain.ravel()
    directions = space.filled(brain, tensors.principal_directions(field[:, inside], values[:, inside]).T)
    made.image("desc-brain_mask.nii.gz", Volume(brain, run.affine), Type="Brain")
    made.image("model-tensor_param-v1_dwimap.nii.gz", Volume(directions, run.affine), Description="Unit vectors in RAS")
    atlas = atlas_of(references)
    _write_maps(maps, brain, way, atlas, settings.smoothing, made)
    if settings.seeds:
        parts = [Volume(space.filled(brain, part[inside].astype(np.float32)), run.affine) for part in field]
        seeds = _seeds(plain, (white.data > 0.3) & (maps["fa"].data > settings.least_fa), settings.seeds)
        _write_tracts(track(parts, seeds, settings.least_fa, settings.max_angle), way, atlas, made)


def _correct(run: Volume, gradients: eddy.Gradients, scan: Scan, made: Derivatives) -> eddy.Gradients:
    """Resample the run in place. Without a sidecar, the phase encoding is taken to run from front to back."""
    stated = str(read_sidecar(scan.path).get("PhaseEncodingDirection", ""))[:1]
    phase_axis = (
        "ijk".index(stated)
        if stated in ("i", "j", "k")
        else int(np.abs(run.affine[1, :3] / space.spacing(run)).argmax())
    )
    volumes = motion.frames(run)
    transforms = eddy.estimate_distortions(volumes, gradients, phase_axis)
    for volume, transform in zip(volumes, transforms, strict=True):
        # A stretched image is dimmer by as much.
        volume.data[:] = np.maximum(space.resliced(volume, run, transform, 3), 0) * np.linalg.det(transform)
    rigid = eddy.head_motion(transforms, gradients, run, phase_axis)
    gradients, movement = gradients.turned(rigid), motion.parameters(rigid, run)
    displacement = motion.framewise_displacement(movement)
    made.measures["mean_displacement"] = float(displacement[1:].mean())
    columns = dict(zip(motion.PARAMETERS, movement.T, strict=True)) | {"framewise_displacement": displacement}
    made.table("desc-confounds_timeseries.tsv", columns)
    made.image("desc-preproc_dwi.nii.gz", run, SkullStripped=False)
    np.savetxt(made.folder / "desc-preproc_dwi.bval", gradients.strengths[None], "%g")
    np.savetxt(made.folder / "desc-preproc_dwi.bvec", (gradients.directions @ eddy.fsl_axes(run.affine)).T, "%.6f")
    return gradients


def _write_maps(
    maps: dict[str, Volume], brain: Mask, way: Normalisation, atlas: regions.Atlas, fwhm: float, made: Derivatives
) -> None:
    covered = way.covered
    averager, scanned = atlas.averager(way.template.grey, covered)
    if not scanned.all():
        made.warnings.append(f"{(~scanned).sum()} regions were not scanned, and have no means.")
    means = {}
    for name, native in maps.items():
        values = way.normalised(native).data[covered]
        means[name] = np.where(scanned, averager @ values, np.nan).tolist()
        made.features[f"regional_{name}"] = dict(zip(atlas.names, means[name], strict=True))
        units = {} if name == "fa" else {"Units": "mm^2/s"}
        made.image(map_name(name, False), Volume(native.data * brain, native.affine), **units)
        made.image(
            map_name(name, True),
            way.group_map(space.blurred_within(values[None], covered, way.template.grey, fwhm)[0]),
            **units,
        )
    made.table("model-tensor_stat-mean_dwimap.tsv", {"region": atlas.names, **means})


def _seeds(grid: Volume, where: Mask, count: int) -> Array:
    if not where.any():
        raise BadInput("no white matter is anisotropic. Check the b values and directions", code="acquisition")
    rng, voxels = np.random.default_rng(0), np.array(np.nonzero(where))
    chosen = np.linspace(0, voxels.shape[1] - 1, count).round().astype(int)
    return space.moved(grid.affine, voxels[:, chosen] + rng.uniform(-0.5, 0.5, (3, count)))


def _write_tracts(lines: list[Array], way: Normalisation, atlas: regions.Atlas, made: Derivatives) -> None:
    TckFile(Tractogram(lines, affine_to_rasmm=np.eye(4))).save(str(made.folder / "model-tensor_streamlines.tck"))
    made.describe("model-tensor_streamlines.tck", Count=len(lines))
    made.measures["streamlines"] = len(lines)
    ends = np.reshape([(line[0], line[-1]) for line in lines], (-1, 3)).T
    pairs = atlas.nearest(way.to_standard(ends)).reshape(-1, 2)
    counts = np.zeros((len(atlas.names),) * 2, int)
    np.add.at(counts, tuple(pairs[(pairs >= 0).all(axis=1)].T), 1)
    counts += counts.T - np.diag(np.diag(counts))
    made.table(
        "model-tensor_meas-count_relmat.tsv", {"region": atlas.names, **dict(zip(atlas.names, counts, strict=True))}
    )
    made.features["connectivity"] = {
        f"{atlas.names[i]} to {atlas.names[j]}": int(counts[i, j])
        for i, j in zip(*np.triu_indices(len(counts), 1), strict=True)
    }
