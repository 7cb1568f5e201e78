"""The folder in which a site keeps its keys, policy, datasets' entries and state."""

import json
import os
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

import tomli_w

from computations.errors import BadInput
from workers.protocol.keys import Identity
from workers.site.dataset import Dataset
from workers.site.files import read_toml, replace_file
from workers.site.policy import Policy


class Home:
    """Policy, peers and datasets are read afresh on each use, so that edits need no restart."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        if not (folder / "site.toml").exists():
            raise BadInput(f"{folder} holds no site. Run commissure site enrol, or name the site's folder with --home")
        self.name: str = read_toml(folder / "site.toml")["name"]

    @classmethod
    def create(cls, folder: Path, name: str, policy: Policy | None = None, identity: bytes | None = None) -> "Home":
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        replace_file(folder / "identity.key", (identity or os.urandom(32)).hex().encode())
        replace_file(folder / "split.key", os.urandom(32).hex().encode())
        replace_file(folder / "policy.toml", tomli_w.dumps((policy or Policy()).model_dump()).encode())
        replace_file(folder / "site.toml", tomli_w.dumps({"name": name}).encode())
        return cls(folder)

    @cached_property
    def identity(self) -> Identity:
        return Identity(bytes.fromhex((self.folder / "identity.key").read_text()))

    @property
    def split_key(self) -> bytes:
        """Keys the hash that assigns people to splits."""
        return bytes.fromhex((self.folder / "split.key").read_text())

    @property
    def policy(self) -> Policy:
        path = self.folder / "policy.toml"
        return Policy.parse(read_toml(path), str(path))

    @property
    def peers(self) -> dict[str, str]:
        """The identities that this site has pinned, by site name."""
        path = self.folder / "peers.json"
        return dict(json.loads(path.read_bytes())) if path.exists() else {}

    def pin(self, peers: Mapping[str, str]) -> None:
        replace_file(self.folder / "peers.json", json.dumps(self.peers | dict(peers), indent=2).encode())

    def dataset_names(self) -> list[str]:
        return sorted(path.stem for path in (self.folder / "datasets").glob("*.toml"))

    def dataset(self, name: str) -> Dataset:
        if name not in self.dataset_names():
            raise BadInput("the site has no dataset of that name", code="unknown-dataset", shareable=True)
        path = self.folder / "datasets" / f"{name}.toml"
        return Dataset.parse(read_toml(path), str(path))

    def add_dataset(self, name: str, dataset: Dataset) -> None:
        content = tomli_w.dumps(dataset.model_dump(mode="json", exclude_defaults=True))
        replace_file(self.folder / "datasets" / f"{name}.toml", content.encode())

    def run_folder(self, run: str) -> Path:
        return self.folder / "runs" / run

    def results(self, run: str) -> Path:
        """What stays at the site from a run: one folder a step."""
        return self.folder / "results" / run

    @property
    def log_file(self) -> Path:
        return self.folder / "site.log"
