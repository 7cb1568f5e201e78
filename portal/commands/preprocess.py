import argparse
import tomllib
from functools import partial
from pathlib import Path
from typing import Any

from computations.catalogue import find_computation
from computations.catalogue.preprocessing import COMPUTATIONS, derivatives, quality
from computations.catalogue.preprocessing.pipeline import preprocess
from computations.catalogue.preprocessing.scans import Scan, is_series
from computations.errors import BadInput
from computations.sidecars import stem_of, with_companions

FILES = {
    "t1": "a T1 image of the same person, through which to normalise",
    "bval": "b values, if not beside the image",
    "bvec": "gradient directions, if not beside the image",
    "events": "BIDS events, if not beside the image",
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", choices=COMPUTATIONS, metavar="NAME", help=", ".join(COMPUTATIONS))
    parser.add_argument("file", type=Path, metavar="FILE", help="a NIfTI image, or for vbm and wmh a DICOM folder")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="where the BIDS derivatives go")
    for role, text in FILES.items():
        parser.add_argument(f"--{role}", type=Path, metavar="FILE", help=text)
    parser.add_argument(
        "--repetition-time", type=float, metavar="SECONDS", help="in place of the sidecar's or header's"
    )
    parser.add_argument("--templates", type=Path, metavar="DIR", help="tissue priors, in place of the packaged ones")
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        type=_setting,
        metavar="KEY=VALUE",
        help="a parameter, written as in a study file, such as smoothing=6",
    )
    parser.set_defaults(run=run)


def _setting(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError:
        key, _, value = text.partition("=")
        return {key.strip(): value.strip()}


def run(arguments: argparse.Namespace) -> None:
    settings = {key: value for setting in arguments.set for key, value in setting.items()}
    parameters: Any = find_computation(arguments.name).parameters.parse(settings | {"images": "scan"}, arguments.name)
    references = parameters.references(arguments.templates, Path)
    parameters.prepare(references)
    scan = _scan(arguments, parameters.roles)
    made = preprocess(parameters, scan, references, arguments.out / ".cache")

    name = stem_of(arguments.file)
    subject = name.partition("_")[0] if name.startswith("sub-") else name
    (stem,) = derivatives.stems([subject], [arguments.file], parameters.datatype)
    quality.write_summary(arguments.out, parameters, [quality.Outcome(subject, stem, made)])
    for measure, value in made.measures.items():
        print(f"{measure}: {value:.4g} {parameters.unit(measure)}".rstrip())
    for warning in made.warnings:
        print(f"Warning: {warning}")
    print(f"Done: {arguments.out / 'qc.html'}")


def _scan(arguments: argparse.Namespace, roles: tuple[str, ...]) -> Scan:
    image = arguments.file.absolute()
    given = {role: path for role in FILES if (path := getattr(arguments, role))}
    if unused := set(given) - set(roles):
        raise BadInput(f"{arguments.name} has no use for --{min(unused)}")
    series = None
    if is_series(image):
        from workers.site.readers.scans import read_scan

        series = partial(read_scan, image)
    return Scan(with_companions({"image": image} | given), series, arguments.repetition_time, alone=True)
