"""Show, verify or export the release log: every request, refusal and release."""

import argparse
from contextlib import closing
from pathlib import Path
from typing import Any

from portal.terminal import print_table

_DIGESTS = ("plan", "request", "payload", "policy", "sheet", "digest")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--run", dest="only", default="", metavar="RUN", help="only this run; its first digits do")
    parser.add_argument("--last", type=int, default=50, metavar="N", help="how many entries to show (50); 0 is all")
    parser.add_argument("--known", metavar="HASH", help="a hash noted earlier, which the chain must still hold")
    action = parser.add_mutually_exclusive_group()
    action.add_argument("--verify", nargs="?", const="", metavar="FILE", help="only check the chain, or an export's")
    action.add_argument("--export", type=Path, metavar="FILE", help="write every entry in full, as lines of JSON")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    from computations.errors import BadInput
    from workers.site.home import Home
    from workers.site.release_log import ReleaseLog, verify
    from workers.site.store import Store

    if arguments.last < 0:
        raise BadInput("--last cannot be negative")
    if arguments.verify:
        if not Path(arguments.verify).is_file():
            raise BadInput(f"{arguments.verify} is not a file")
        with open(arguments.verify, "rb") as exported:
            count, last = verify(exported, arguments.known)
    else:
        with closing(Store(Home(arguments.home).folder)) as store:
            log = ReleaseLog(store)
            if arguments.export:
                if arguments.export.exists():
                    raise BadInput(f"{arguments.export} exists. An earlier export is evidence, so choose another name")
                with arguments.export.open("x", encoding="utf-8") as file:
                    file.writelines(f"{line}\n" for line in log.lines())
            count, last = verify(log.lines(), arguments.known)
            if arguments.verify is None and not arguments.export and count:
                rows = list(map(_row, log.last_entries(arguments.last, arguments.only)))
                print_table(["Entry", "Time (UTC)", "Run", "Event", "Details"], rows)
                print()
    print(f"The chain of {count:,} entries is unbroken. Its last hash is {last}")


def _row(entry: dict[str, Any]) -> tuple[object, ...]:
    details = entry["details"]
    if entry["event"] in ("release", "kept"):
        how = [word for word in ("noised", "masked") if details[word]] or ["sealed"]
        sent = f" ({details['bytes']:,} bytes, {' and '.join(how)})" * (entry["event"] == "release")
        words = f"{details['step']}, round {details['round']}: {details['what']}{sent}"
    else:
        words = "; ".join(
            f"{name}: {', '.join(map(str, value)) if isinstance(value, list) else value}"
            for name, value in details.items()
            if value and name not in _DIGESTS
        )
    return entry["number"], entry["time"][:19].replace("T", " "), entry["run"][:8], entry["event"], words
