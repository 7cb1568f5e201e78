"""Preprocessing of a whole cohort at each site. Only counts of passed and excluded scans leave."""

import os
from concurrent.futures import ThreadPoolExecutor, as_completed
from functools import partial
from typing import Any

import numpy as np

from computations.arrays import Integers
from computations.catalogue.preprocessing import derivatives, quality
from computations.catalogue.preprocessing.derivatives import Derivatives
from computations.catalogue.preprocessing.pipeline import Preprocessing, preprocess
from computations.catalogue.preprocessing.quality import REASONS, Outcome
from computations.catalogue.preprocessing.scans import Scan, is_series
from computations.cohort import Cohort
from computations.contract import SiteStep, site_step
from computations.errors import BadInput
from computations.results import Result, Table
from computations.sites import Sites


@site_step.count("A digest of the site's template, to check that all sites use the same", once=True)
def template_bits(cohort: Cohort) -> Integers:
    from computations.catalogue.preprocessing.template import template_digest

    digest = bytes.fromhex(template_digest(cohort.workspace.resources.templates))
    return np.unpackbits(np.frombuffer(digest[:8], np.uint8)).astype(int)


@site_step.count("How many people's scans passed, had a warning, or were excluded, by reason", once=True)
def preprocess_cohort(cohort: Cohort) -> dict[str, Any]:
    outcomes = _preprocess_all(cohort)
    quality.write_summary(cohort.workspace.results, cohort.parameters, outcomes, cohort.site)
    if cohort.parameters.output:
        _supply(cohort, outcomes)
    reasons = np.array([outcome.reason for outcome in outcomes])
    return {
        "excluded": cohort.people(reasons != ""),
        "warned": cohort.people(np.array([bool(one.made and one.made.warnings) for one in outcomes])),
        "reasons": np.array([cohort.people(reasons == reason) for reason in REASONS.values()]),
    }


SITE_STEPS: list[SiteStep[..., Any]] = [template_bits, preprocess_cohort]


async def preprocess_everywhere(sites: Sites, parameters: Preprocessing) -> Result:
    if (await sites.sum(template_bits) % len(sites.names)).any():
        raise BadInput("the sites hold different templates. Name the same files in every site's policy", shareable=True)
    sites.status = "preprocessing scans"
    counts = await sites.sum(preprocess_cohort)

    def shown(count: int) -> int | str:
        rest = sites.people - count
        hidden = count and sites.thresholds.too_few(rest)
        return f"all but {sites.thresholds.shown(rest)}" if hidden else sites.thresholds.shown(count)

    rows = {"entered": shown(sites.people), "had a warning": shown(counts["warned"])}
    rows["had a scan excluded"] = shown(counts["excluded"])
    # With one reason hidden, the others and the total would give it away.
    if not sites.thresholds.too_few(np.append(counts["reasons"], sites.people - counts["excluded"])).any():
        rows |= {f"excluded: {why}": int(n) for why, n in zip(REASONS.values(), counts["reasons"], strict=True) if n}
    caption = "Each site's own quality page names the scans, and shows their overlays."
    table = Table("quality", "Quality control", {"outcome": list(rows), "people": list(rows.values())}, caption)
    warning = f"Scans of {shown(counts['excluded'])} people were excluded, and are missing from later steps."
    methods = f"{parameters.methods()} Scans and all that was made from them stayed at the {len(sites.names)} sites."
    return Result(methods, [table], warnings=[warning] if counts["excluded"] else [])


def _preprocess_all(cohort: Cohort) -> list[Outcome]:
    parameters, workspace = cohort.parameters, cohort.workspace
    references = parameters.references(workspace.resources.templates, workspace.attachment)
    parameters.prepare(references)
    allowed = workspace.resources.memory_gb * 1e9
    scans: dict[int, Scan] = {}
    results: dict[int, Derivatives | BadInput] = {}
    for row in range(len(cohort)):
        try:
            scans[row] = _scan(cohort, row, allowed)
        except BadInput as problem:
            results[row] = problem

    largest = max((scan.memory(parameters.voxel_size) for scan in scans.values()), default=allowed)
    pool = ThreadPoolExecutor(min(workspace.resources.cpus or os.cpu_count() or 1, int(allowed // largest)))
    try:
        jobs = {
            pool.submit(preprocess, parameters, scan, references, cohort.cache_folder(parameters.images, row)): row
            for row, scan in scans.items()
        }
        for job in as_completed(jobs):
            try:
                results[jobs[job]] = job.result()
            except BadInput as problem:
                results[jobs[job]] = problem
            cohort.progress(len(results) / len(cohort))
    finally:
        pool.shutdown(cancel_futures=True)
    sources = [scans[row].path if row in scans else None for row in range(len(cohort))]
    stems = derivatives.stems(cohort.subjects, sources, parameters.datatype)
    return [Outcome.of(key, stems[row], results[row]) for row, key in enumerate(cohort.subjects)]


def _scan(cohort: Cohort, row: int, allowed: float) -> Scan:
    name = cohort.parameters.images
    files = {role: path for role, path in cohort.files(name, row).items() if role in cohort.parameters.roles}
    if "image" not in files:
        raise BadInput(f"{name}: of a subject's named files, one must be called image", code="missing-file")
    series = partial(cohort.volume, name, row) if is_series(files["image"]) else None
    scan = Scan(files, series, cohort.repetition_time(name, row) if cohort.parameters.datatype == "func" else None)
    if (needed := scan.memory(cohort.parameters.voxel_size)) > allowed:
        limit = f"and the site's policy allows {allowed / 1e9:g} (max_memory_gb)"
        raise BadInput(f"{scan.path} needs about {needed / 1e9:.1f} GB of memory, {limit}", code="too-large")
    return scan


def _supply(cohort: Cohort, outcomes: list[Outcome]) -> None:
    workspace, root = cohort.workspace, cohort.workspace.results
    passed = {one.subject: (one.made, root / one.stem) for one in outcomes if one.made}
    for name, product in cohort.parameters.products().items():
        variable = f"{cohort.parameters.output}.{name}"
        if product.file:
            files = {key: derivatives.named(stem, product.file) for key, (_, stem) in passed.items()}
            workspace.add_files(variable, files)
            continue
        rows = {key: made.features.get(name) or {variable: made.measures[name]} for key, (made, _) in passed.items()}
        columns = list(next(iter(rows.values()), [variable]))
        values = [[rows.get(key, {}).get(column, np.nan) for column in columns] for key in cohort.subjects]
        workspace.add_values(variable, cohort.subjects, np.array(values), columns)
