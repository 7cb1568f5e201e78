"""A study file: a study, with the local folders that play its sites."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ConfigDict

from computations.errors import BadInput
from computations.model import Model, Name
from computations.study import Study, parse_study
from workers.protocol.mapping import SUBJECTS, Mapping, Supply
from workers.site.dataset import Dataset, Source
from workers.site.files import read_toml
from workers.site.home import Home
from workers.site.policy import Policy

DATASET = "data"


class _SiteEntry(Model):
    model_config = ConfigDict(extra="allow")
    folder: str
    mapping: dict[str, dict[str, Any]] = {}


class _LocalParts(Model):
    sites: dict[Name, _SiteEntry]
    policy: Policy = Policy()


@dataclass(frozen=True)
class LocalSite:
    dataset: Dataset
    mapping: Mapping


@dataclass(frozen=True)
class StudyFile:
    study: Study
    attachments: dict[str, Path]
    sites: dict[str, LocalSite]
    policy: Policy

    def make_homes(self, folder: Path) -> dict[str, Home]:
        """One throw-away site for each entry, all trusting each other."""
        homes = {name: Home.create(folder / name, name, self.policy, durable=False) for name in self.sites}
        for name, home in homes.items():
            home.add_dataset(DATASET, self.sites[name].dataset)
            home.pin({peer: other.identity.public for peer, other in homes.items() if peer != name})
            # A known key makes a simulation's splits repeatable. Real sites keep theirs secret.
            (key := home.folder / "split.key").unlink()
            key.write_text("00" * 32)
        return homes


def read_study_file(path: Path) -> StudyFile:
    content = read_toml(path)
    local = _LocalParts.parse({part: content.pop(part) for part in ("sites", "policy") if part in content}, str(path))
    study = parse_study(content, str(path))
    attachments = {name: path.parent / name for name in study.attachments()}
    for attachment in attachments.values():
        if not attachment.is_file():
            raise BadInput(f"{path}: the attachment {attachment} does not exist")
    if len({name.lower() for name in local.sites}) < len(local.sites) or not local.sites:
        raise BadInput(f"{path}: sites: give each site a name that differs by more than letter case")
    sites = {name: _local_site(entry, study, path, f"{path}: sites.{name}") for name, entry in local.sites.items()}
    return StudyFile(study, attachments, sites, local.policy)


def _local_site(entry: _SiteEntry, study: Study, path: Path, place: str) -> LocalSite:
    """Split each mapping into its paths, which stay at the site, and the rest."""
    folder = (path.parent / entry.folder).resolve()
    if not folder.is_dir():
        raise BadInput(f"{place}: the folder {folder} does not exist")
    sources, supplies = {}, {}
    for name, settings in entry.mapping.items():
        if name not in study.variables:
            raise BadInput(f'{place}: the mapping names "{name}", which is not a variable of the study')
        supply = {key: value for key, value in settings.items() if key not in Source.model_fields}
        if source := {key: value for key, value in settings.items() if key in Source.model_fields}:
            label = name if name != SUBJECTS else f"{name} source"
            sources[label] = Source.parse(source, f"{place}.mapping.{name}")
            supply["source"] = label
        supplies[name] = Supply.parse(supply, f"{place}.mapping.{name}")
    dataset = Dataset.parse({**(entry.model_extra or {}), "folder": folder, "sources": sources}, place)
    return LocalSite(dataset, Mapping(dataset=DATASET, variables=supplies))
