import io
import time
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from tqdm import tqdm

from portal.client.connection import Connection

if TYPE_CHECKING:
    import pandas as pd


class RunFailed(Exception):
    """The run failed or was cancelled."""


@dataclass(frozen=True)
class Run:
    portal: Connection
    id: str

    def status(self) -> dict[str, Any]:
        return dict(self.portal.get(f"runs/{self.id}/"))

    def wait(self, timeout: float | None = None, progress: bool = True) -> Self:
        """Return once the run is done, showing the step and who is awaited. Raises RunFailed or TimeoutError."""
        began, status = time.monotonic(), self.status()
        with tqdm(total=len(status["document"]["steps"]), unit="step", disable=not progress) as bar:
            while status["ended"] is None:
                awaited = "; ".join(f"{site['site']}: {site['waiting']}" for site in status["sites"] if site["waiting"])
                bar.n = status["steps_done"]
                bar.set_description(status["step"] or status["state"], refresh=False)
                bar.set_postfix_str(awaited)
                waited = time.monotonic() - began
                if timeout is not None and waited > timeout:
                    raise TimeoutError(f"The run is still {status['state']}. {awaited}")
                time.sleep(min(0.05 + waited / 50, 5))
                status = self.status()
            bar.n = status["steps_done"]
            bar.set_description(status["state"], refresh=False)
            bar.set_postfix_str("")
        if status["state"] != "done":
            raise RunFailed(status["problem"])
        return self

    def cancel(self) -> None:
        self.portal.send("POST", f"runs/{self.id}/cancel/")

    def summaries(self) -> dict[str, dict[str, Any]]:
        """Each step's result.json."""
        return dict(self.portal.get(f"runs/{self.id}/results/")["steps"])

    def table(self, name: str) -> "pd.DataFrame":
        """A CSV file of the results, such as volumes/estimates.csv, at full precision."""
        import pandas as pd

        content = io.BytesIO(self.portal.read(f"runs/{self.id}/files/{name}"))
        return pd.read_csv(content, engine="pyarrow", keep_default_na=False, na_values=[""])

    def download(self, target: str | Path) -> Path:
        """Save all results as one ZIP archive."""
        return self.portal.download(f"runs/{self.id}/results.zip", Path(target))


class Portal(Connection):
    def submit(self, consortium: str, study_file: str | Path, study: int | None = None) -> int:
        """Import a study file, with its attachments, and return the study's id. `study` names one to replace."""
        path = Path(study_file)
        content = {"toml": path.read_text(encoding="utf-8")}
        method, address = ("PATCH", f"studies/{study}/") if study else ("POST", f"consortia/{consortium}/studies/")
        saved = self.send(method, address, content)
        for name in _attachments(path):
            self.upload(f"studies/{saved['id']}/attachments/", path.parent / name, name)
        return int(saved["id"])

    def start(self, study: int, sites: Sequence[str] | None = None, seed: int | None = None, key: str = "") -> Run:
        """Calls with the same `key` start one run between them."""
        fields = {name: value for name, value in {"sites": sites, "seed": seed}.items() if value is not None}
        return self.run(self.send("POST", f"studies/{study}/runs/", fields, key or uuid.uuid4().hex)["id"])

    def run(self, id: str) -> Run:
        return Run(self, id)


def _attachments(path: Path) -> list[str]:
    """Read from the file itself, so that a portal cannot name other files of this machine to be sent."""
    import tomllib

    from computations.study import parse_study

    content = tomllib.loads(path.read_text(encoding="utf-8"))
    return parse_study({k: v for k, v in content.items() if k not in ("sites", "policy")}, str(path)).attachments()
