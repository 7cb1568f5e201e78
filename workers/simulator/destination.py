"""The output folder of a simulation, which receives a whole result or nothing."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from computations.errors import BadInput
from computations.result_files import read_summary
from computations.study import Study
from workers.simulator.study_file import StudyFile


def _is_step(folder: Path) -> bool:
    """A copy under another name, or the output of another command, is somebody's own."""
    try:
        summary = read_summary(folder)
        return bool(summary["step"] == folder.name and "rounds" in summary)
    except (OSError, ValueError, LookupError, TypeError):
        return False


@contextmanager
def staging(out: Path, study: Study) -> Iterator[tuple[Path, Path]]:
    """Yield a folder for the result and one for work. An earlier result in `out` is replaced."""
    out = out.resolve()
    earlier = list(filter(_is_step, out.iterdir())) if (out / "report.html").exists() else []
    replaced = [*earlier, out / "sites", out / "report.html"] if earlier else []
    for name in ("report.html", "sites", *(step.name for step in study.steps)):
        if (out / name).exists() and out / name not in replaced:
            raise BadInput(f"{out / name} exists and is not part of an earlier result. Choose another --out")
    try:
        beside = next(folder for folder in (out, *out.parents) if folder.exists())
        temporary = Path(tempfile.mkdtemp(prefix=".commissure-", dir=beside))
    except OSError as error:
        raise BadInput(f"cannot write to {out}: {error.strerror}") from None
    try:
        for name in ("result", "work", "replaced"):
            (temporary / name).mkdir()
        yield temporary / "result", temporary / "work"
        out.mkdir(parents=True, exist_ok=True)
        for path in filter(Path.exists, replaced):
            path.rename(temporary / "replaced" / path.name)
        for path in (temporary / "result").iterdir():
            path.rename(out / path.name)
    finally:
        shutil.rmtree(temporary, ignore_errors=True)


def with_cache(file: StudyFile, out: Path) -> StudyFile:
    """Simulated sites are thrown away, so scans that they have preprocessed are kept in `out`."""
    return replace(
        file, policy=file.policy.model_copy(update={"cache": file.policy.cache or str(out.resolve() / ".cache")})
    )


def gather_site_results(result: Path, site: str, kept: Path) -> None:
    if kept.exists():
        (result / "sites").mkdir(exist_ok=True)
        shutil.move(kept, result / "sites" / site)
