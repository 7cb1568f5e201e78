"""What a step leaves at the site: its own results, and variables for later steps."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from computations.arrays import Array
from computations.cohort import Resources
from computations.errors import BadInput
from computations.layout import Layout
from computations.report.page import write_report
from computations.result_files import write_result
from computations.results import Result
from computations.study import Step
from computations.variables import Variable
from workers.protocol.conductor import step_facts
from workers.protocol.messages import Plan
from workers.protocol.packing import pack, unpack
from workers.site.files import replace_file
from workers.site.holdings import Holdings
from workers.site.home import Home
from workers.site.located import Located
from workers.site.subject_cache import SubjectCache
from workers.site.supplies import Numbers, Supplied, of_files
from workers.site.versions import version


class SiteWorkspace:
    def __init__(self, home: Home, plan: Plan, step: Step) -> None:
        self._home, self._plan, self._step = home, plan, step
        self._run = home.run_folder(plan.run)
        self._entries = ""

    @property
    def resources(self) -> Resources:
        policy = self._home.policy
        return Resources(policy.max_cpus, policy.max_memory_gb, Path(policy.templates) if policy.templates else None)

    @property
    def results(self) -> Path:
        return _made(self._home.results(self._plan.run) / self._step.name)

    @property
    def scratch(self) -> Path:
        return _made(self._run / "scratch" / self._step.name)

    @property
    def cache(self) -> Path:
        return _made(cache_of(self._home))

    def require_unchanged(self, holdings: Holdings) -> None:
        """Stop the run if the dataset is no longer as the run first saw it."""
        holdings.versions.verify(self._run / "versions")
        if (entries := version(self._home.folder / "datasets", deep=True)) != self._entries:
            SubjectCache(cache_of(self._home), holdings).forget_excluded()
            if not any(_same_data(self._home, name, holdings) for name in self._home.dataset_names()):
                raise BadInput("the dataset's entry changed during the run. Start a new run", code="changed-file")
            self._entries = entries

    def attachment(self, name: str) -> Path:
        return attachment_path(self._run, self._plan, name)

    def keep(self, result: Result) -> None:
        write_result(self.results, result, step_facts(self._step, [self._home.name]))
        title = f"{self._plan.study['name']}: kept at {self._home.name}"
        write_report(self.results / "report.html", title, "", [self.results])

    def add_values(self, name: str, subjects: Sequence[str], values: Array, columns: Sequence[str] = ()) -> None:
        matrix = np.asarray(values, float).reshape(len(subjects), -1)
        self._add(name, {"subjects": list(subjects), "values": matrix, "columns": list(columns) or [name]})

    def add_files(self, name: str, files: Mapping[str, Path], repetition_time: float | None = None) -> None:
        self._add(name, {"files": {key: str(path) for key, path in files.items()}, "repetition_time": repetition_time})

    def _add(self, name: str, content: dict[str, object]) -> None:
        if name not in self._step.parameters.outputs(self._step.variables):
            raise TypeError(f"{name} is not a declared output of {self._step.computation.name}")
        replace_file(self._run / "variables" / name, pack(content))

    def output(self, name: str, variable: Variable, subjects: Sequence[str]) -> Supplied:
        """A variable that an earlier step added, joined to the dataset's subjects."""
        stored = unpack((self._run / "variables" / name).read_bytes())
        if "files" in stored:
            files = [{"image": Path(stored["files"][key])} if key in stored["files"] else None for key in subjects]
            return of_files(variable, Located(files, name, stored["repetition_time"]), self.attachment)
        row = {key: index for index, key in enumerate(stored["subjects"])}
        values = np.vstack([stored["values"], np.full(len(stored["columns"]), np.nan)])
        layout = Layout(names=stored["columns"], keys=stored["columns"])
        return Numbers(values[[row.get(key, -1) for key in subjects]], layout)


def cache_of(home: Home) -> Path:
    return Path(home.policy.cache or home.folder / "cache")


def _same_data(home: Home, name: str, holdings: Holdings) -> bool:
    try:
        return home.dataset(name).essence == holdings.dataset.essence
    except BadInput:
        return False


def attachment_path(run_folder: Path, plan: Plan, name: str) -> Path:
    return run_folder / "attachments" / plan.attachment_file(name)


def _made(folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    return folder
