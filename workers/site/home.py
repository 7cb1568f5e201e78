"""The folder in which a site keeps its keys, policy, datasets' entries and state."""

import json
import os
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path

import tomli_w

from computations.errors import BadInput
from workers.protocol.keys import Identity
from workers.site.dataset import Dataset
from workers.site.files import read_toml, replace_file
from workers.site.policy import Policy


@lru_cache(maxsize=64)
def _identity(secret: str) -> Identity:
    return Identity(bytes.fromhex(secret))


@lru_cache(maxsize=64)
def _policy(path: Path, content: bytes) -> Policy:
    """`content` keys the cache."""
    try:
        return Policy.parse(read_toml(path), str(path))
    except BadInput as error:
        raise BadInput(str(error), code="policy-file") from None


class Home:
    """Policy, peers and datasets are read afresh on each use, so that edits need no restart."""

    def __init__(self, folder: Path, durable: bool = True) -> None:
        """A throw-away site need not wait for the disk."""
        self.folder, self.durable = folder, durable
        if not (folder / "site.toml").exists():
            raise BadInput(f"{folder} holds no site. Run commissure site enrol, or name the site's folder with --home")
        self.name: str = read_toml(folder / "site.toml")["name"]

    @classmethod
    def create(
        cls, folder: Path, name: str, policy: Policy | None = None, identity: bytes | None = None, durable: bool = True
    ) -> "Home":
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        replace_file(folder / "identity.key", (identity or os.urandom(32)).hex().encode(), durable)
        replace_file(folder / "split.key", os.urandom(32).hex().encode(), durable)
        replace_file(folder / "policy.toml", (policy or Policy()).as_file().encode(), durable)
        replace_file(folder / "site.toml", tomli_w.dumps({"name": name}).encode(), durable)
        return cls(folder, durable)

    def _content(self, name: str) -> bytes:
        try:
            # Each round reads several, and pathlib would take longer than the reading.
            with open(os.path.join(self.folder, name), "rb", buffering=0) as file:
                return file.readall()
        except FileNotFoundError:
            return b""

    @property
    def settings(self) -> tuple[bytes, ...]:
        """Differs whenever the policy, the pins or the site's key do."""
        return tuple(map(self._content, ("policy.toml", "peers.json", "revoked.json", "identity.key")))

    @property
    def identity(self) -> Identity:
        return _identity((self.folder / "identity.key").read_text())

    def rotate(self) -> None:
        """Replace the site's key. The old one is not kept."""
        replace_file(self.folder / "identity.key", os.urandom(32).hex().encode())

    @property
    def split_key(self) -> bytes:
        """Keys the hash that assigns people to splits."""
        return bytes.fromhex((self.folder / "split.key").read_text())

    @property
    def policy(self) -> Policy:
        return _policy(self.folder / "policy.toml", self._content("policy.toml"))

    @property
    def peers(self) -> dict[str, str]:
        """The identities that this site has pinned, by site name."""
        return dict(json.loads(self._content("peers.json") or "{}"))

    @property
    def revoked(self) -> dict[str, str]:
        """The identities that this site will never trust again, each with the site that had it."""
        return dict(json.loads(self._content("revoked.json") or "{}"))

    def pin(self, peers: Mapping[str, str]) -> None:
        for site, identity in peers.items():
            if identity in self.revoked:
                raise BadInput(f"this key of {site} was revoked here. {site} must run commissure site rotate")
        self._write("peers.json", self.peers | dict(peers))

    def revoke(self, site: str) -> str:
        """Unpin a site for good, and return the identity that it had."""
        peers = self.peers
        if site not in peers:
            raise BadInput(f"no key of {site} is pinned here")
        identity = peers.pop(site)
        self._write("revoked.json", self.revoked | {identity: site})
        self._write("peers.json", peers)
        return identity

    def _write(self, name: str, content: Mapping[str, str]) -> None:
        replace_file(self.folder / name, json.dumps(content, indent=2).encode(), self.durable)

    def dataset_names(self) -> list[str]:
        return sorted(path.stem for path in (self.folder / "datasets").glob("*.toml"))

    def dataset(self, name: str) -> Dataset:
        if name not in self.dataset_names():
            raise BadInput("the site has no dataset of that name", code="unknown-dataset", shareable=True)
        path = self.folder / "datasets" / f"{name}.toml"
        return Dataset.parse(read_toml(path), str(path))

    def add_dataset(self, name: str, dataset: Dataset) -> None:
        content = tomli_w.dumps(dataset.model_dump(mode="json", exclude_defaults=True))
        replace_file(self.folder / "datasets" / f"{name}.toml", content.encode(), self.durable)

    def run_folder(self, run: str) -> Path:
        return self.folder / "runs" / run

    def results(self, run: str) -> Path:
        """What stays at the site from a run: one folder a step."""
        return self.folder / "results" / run

    @property
    def log_file(self) -> Path:
        return self.folder / "site.log"
