"""What each site read for its latest approval sheet, so that a run which starts at once does not read it again."""

import threading
from pathlib import Path

from workers.site.holdings import Holdings
from workers.site.home import Home

KEPT_SECONDS = 60

_kept: dict[Path, tuple[str, Holdings, threading.Timer]] = {}


def set_aside(home: Home, run: str, holdings: Holdings) -> None:
    _take(home)
    timer = threading.Timer(KEPT_SECONDS, _take, [home])
    _kept[home.folder], timer.daemon = (run, holdings, timer), True
    timer.start()


def holdings_for(home: Home, run: str, dataset: str) -> Holdings:
    entry, holdings = home.dataset(dataset), _take(home, run)
    return holdings if holdings and holdings.dataset == entry and not holdings.versions.changed() else Holdings(entry)


def _take(home: Home, run: str | None = None) -> Holdings | None:
    """Holdings record the versions of one run, so they serve once, and only that run."""
    if (kept := _kept.pop(home.folder, None)) is None:
        return None
    kept[2].cancel()
    return kept[1] if kept[0] == run else None
