"""The stages of one functional run."""

import numpy as np

from computations.arrays import Array
from computations.catalogue.preprocessing import first_level, motion, regions, space, time_courses
from computations.catalogue.preprocessing.derivatives import Derivatives
from computations.catalogue.preprocessing.fmri import BOLD, TIMESERIES, Fmri, contrast_file, contrast_label
from computations.catalogue.preprocessing.normalisation import Normalisation, normalise
from computations.catalogue.preprocessing.pipeline import STANDARD, References
from computations.catalogue.preprocessing.review import review
from computations.catalogue.preprocessing.scans import Scan
from computations.catalogue.preprocessing.tissues import FLUID, GREY, WHITE
from computations.cohort import Volume
from computations.errors import BadInput
from computations.sidecars import read_sidecar

FEWEST_VOLUMES = 10
MUCH_MOTION = 0.5


def atlas_of(references: References) -> regions.Atlas:
    own = references.attachments.get("atlas")
    return regions.attached_atlas(own) if own else regions.parcels(references.templates)


def preprocess_run(settings: Fmri, scan: Scan, references: References, made: Derivatives) -> None:
    run, sidecar = scan.read(dimensions=4), read_sidecar(scan.path)
    period = scan.repetition_time or sidecar.get("RepetitionTime") or run.repetition_time
    if not (isinstance(period, int | float) and 0 < period < 100):
        raise BadInput(f"{scan.path} has no repetition time in seconds. Give it in a sidecar", code="acquisition")
    dropped = time_courses.unsteady_volumes(run) if settings.drop_volumes is None else settings.drop_volumes
    run = Volume(run.data[..., dropped:], run.affine)
    if (length := run.data.shape[3]) < FEWEST_VOLUMES:
        raise BadInput(f"{scan.path} has {length} usable volumes, and {FEWEST_VOLUMES} are needed", code="acquisition")
    wanted = bool(settings.contrasts) or (scan.alone and "events" in scan.files)
    events = first_level.read_events(scan.file("events")) if wanted else {}

    # Motion is estimated first, since interpolating in time would blend the head's positions.
    volumes = motion.frames(run)
    transforms = motion.realign(volumes)
    movement = motion.parameters(transforms, run)
    displacement = _judge_motion(movement, settings.max_displacement, made)
    timed = settings.slice_timing and "SliceTiming" in sidecar
    if timed:
        time_courses.correct_slice_timing(run, sidecar, period)

    few = range(0, length, length // FEWEST_VOLUMES)
    mean = Volume(np.mean([space.resliced(volumes[i], run, transforms[i]) for i in few], axis=0), run.affine)
    way = normalise(mean, "bold", scan.read_t1(), references.templates, settings.voxel_size)
    review(made, way, mean, Volume(way.on_scan(way.anatomy.tissue(GREY)), run.affine))
    grid, mask = way.template.grey, way.covered
    points = space.moved(way.coregistration, way.sources[:, mask.ravel()])
    values = np.array(
        [space.sample(one, space.moved(to, points), 3) for one, to in zip(volumes, transforms, strict=True)]
    )
    values *= 100 / values.mean(dtype=float)
    made.measures["temporal_snr"] = float(np.median(values.mean(axis=0) / np.maximum(values.std(axis=0), 1e-3)))

    groups = _confounds(values, movement, way)
    chosen = [column for name in settings.confounds for column in groups[name].values()]
    spikes = np.eye(length)[:, displacement > (settings.scrub or np.inf)]
    confounds = np.hstack([np.reshape(chosen, (-1, length)).T, spikes])
    nuisance = time_courses.nuisance_basis(
        confounds, time_courses.stop_band(length, period, settings.high_pass, settings.low_pass)
    )
    timing = {"RepetitionTime": period, "NumberOfVolumesDiscardedByUser": dropped, "SliceTimingCorrected": timed}
    table = {name: column for group in groups.values() for name, column in group.items()}
    made.table("desc-confounds_timeseries.tsv", table | {"framewise_displacement": displacement}, **timing)
    made.image("desc-mean_boldref.nii.gz", mean)
    made.image(f"{STANDARD}_desc-brain_mask.nii.gz", Volume(mask, grid.affine), Type="Brain")

    atlas = atlas_of(references)
    averager, scanned = atlas.averager(grid, mask)
    if not scanned.all():
        made.warnings.append(f"{(~scanned).sum()} regions were not scanned, and their time series are zero.")
    series = time_courses.cleaned((averager @ values.T).T, nuisance)
    made.table(TIMESERIES, dict(zip(atlas.names, series.T.round(6).tolist(), strict=True)), **timing)

    values = space.blurred_within(values, mask, grid, settings.smoothing)
    clean = space.filled(mask, time_courses.cleaned(values, nuisance).T)
    made.image(BOLD, Volume(clean, grid.affine), SkullStripped=True, **timing)
    if wanted:
        contrasts = settings.contrasts or {name: {name: 1.0} for name in events if contrast_label(name)}
        drifts = time_courses.stop_band(length, period, settings.high_pass, None)
        times = period * (dropped + np.arange(length) + 0.5)
        try:
            fitted = first_level.fit_contrasts(
                values, times, events, time_courses.nuisance_basis(confounds, drifts), contrasts
            )
            for name, effect, t in fitted:
                made.image(contrast_file(name, "effect"), way.group_map(effect), Contrast=contrasts[name])
                made.image(contrast_file(name, "t"), way.group_map(t), Contrast=contrasts[name])
        except BadInput as problem:
            if settings.contrasts:
                raise
            made.warnings.append(f"No task model was fitted: {problem}.")


def _judge_motion(movement: Array, limit: float | None, made: Derivatives) -> Array:
    displacement = motion.framewise_displacement(movement)
    mean = float(displacement[1:].mean())
    made.measures |= {"mean_displacement": mean, "peak_displacement": float(displacement.max())}
    if limit and mean > limit:
        raise BadInput(f"the mean framewise displacement is {mean:.2f} mm, over the limit of {limit:g}", code="motion")
    if mean > MUCH_MOTION:
        made.warnings.append(f"The head moved much: by {mean:.2f} mm a volume on average.")
    return displacement


def _confounds(values: Array, movement: Array, way: Normalisation) -> dict[str, dict[str, Array]]:
    """By the name that a study uses, the columns as fMRIPrep names them."""
    position = dict(zip(motion.PARAMETERS, movement.T, strict=True))
    speed = {f"{name}_derivative1": np.diff(column, prepend=column[0]) for name, column in position.items()}
    covered, deep = way.covered, way.template.depth.data > 20

    def purest(tissue: int, share: float) -> Array:
        """The mean where a tissue is purest, away from the cortex, whose signal it must not take."""
        purity = way.normalised(space.blurred(way.anatomy.tissue(tissue), 4), of_anatomy=True).data
        purity = (purity * deep)[covered]
        return np.asarray(values[:, purity >= np.quantile(purity, 1 - share)].mean(axis=1, dtype=float))

    return {
        "motion": position,
        "motion_derivatives": speed,
        "motion_squares": {f"{name}_power2": column**2 for name, column in (position | speed).items()},
        "white_matter": {"white_matter": purest(WHITE, 0.05)},
        "csf": {"csf": purest(FLUID, 0.004)},
        "global_signal": {"global_signal": values.mean(axis=1, dtype=float)},
    }
