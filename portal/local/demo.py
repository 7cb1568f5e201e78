"""The demo: a portal, an aggregator and three sites on generated data, with a first run completed."""

import json
import math
import secrets
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from computations.errors import BadInput
from portal.local import demo_data, live
from portal.local.cluster import Cluster
from workers.simulator.generated import Example
from workers.simulator.study_file import StudyFile, read_study_file
from workers.site.files import replace_file
from workers.site.home import Home

SITES = ("North", "Central", "South")
ADMIN = "admin@example.org"
STEWARDS = {site: f"steward-{site.lower()}@example.org" for site in SITES}
_MARK = "commissure-demo"


def _written(example: Example, folder: Path) -> StudyFile:
    return read_study_file(example.write(folder, example.split([5, 4, 3]), SITES))


def _prepare(home: Path) -> None:
    """Keep a finished demo, clear an interrupted one, and never touch any other folder."""
    if (home / _MARK).exists():
        if not (home / "sign-in.json").exists():
            shutil.rmtree(home)
    elif home.exists() and any(home.iterdir()):
        raise BadInput(f"{home} is not empty and holds no demo. Choose another --home")
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    (home / _MARK).touch()


def _fill(cluster: Cluster, file: StudyFile, home: Path) -> dict[str, str]:
    password = secrets.token_hex(8)
    cluster.call("portal.local.seeding:add_user", ADMIN, "Demo admin", password)
    for site, email in STEWARDS.items():
        cluster.call("portal.local.seeding:add_user", email, f"Steward of {site}", password)
    about = "Three sites on this machine. All of their data is generated."
    codes = cluster.call("portal.local.seeding:add_consortium", "demo", "Demo consortium", about, ADMIN, STEWARDS)
    live.join_sites(cluster, file.make_homes(home / "sites"), codes)
    run = cluster.call("portal.local.operating:start_run", live.add_study(cluster, "demo", file, check=True), ADMIN)
    live.follow(cluster, run, steward="the demo's set-up")
    sign_in = {"password": password, "token": cluster.call("portal.local.seeding:add_token", ADMIN)}
    replace_file(home / "sign-in.json", json.dumps(sign_in).encode())
    return sign_in


def _add_networks_study(cluster: Cluster, home: Path) -> None:
    """A second study, on a second dataset, for the visitor to start."""
    from portal.local import demo_networks

    file = _written(demo_networks.example(), home / "data" / "fmri")
    for name, site in file.sites.items():
        Home(home / "sites" / name).add_dataset("fmri", site.dataset)
    mappings = {
        n: site.mapping.model_copy(update={"dataset": "fmri"}).model_dump_json() for n, site in file.sites.items()
    }
    cluster.call("portal.local.seeding:add_study", "demo", file.study.document, file.attachments, mappings, True)


def run_demo(home: Path, port: int) -> None:
    _prepare(home)
    live.stop_on_termination()
    fresh = not (home / "sign-in.json").exists()
    with ThreadPoolExecutor(1) as pool:
        data = pool.submit(lambda: _written(demo_data.example(), home / "data" / "anatomy") if fresh else None)
        with Cluster(home / "centre", port) as cluster:
            if file := data.result():
                sign_in = _fill(cluster, file, home)
                threading.Thread(target=_add_networks_study, args=(cluster, home), daemon=True).start()
            else:
                sign_in = json.loads((home / "sign-in.json").read_bytes())
                for site in SITES:
                    cluster.move(site_home := Home(home / "sites" / site))
                    cluster.start_site(site_home)
            print(f"Ready: {cluster.url}/")
            print(f"Sign in as {ADMIN} with the password {sign_in['password']}")
            print(f"To approve runs, sign in with the same password as {', '.join(STEWARDS.values())}")
            print(f"API token: {sign_in['token']}")
            print("All of the data is generated. Press Ctrl+C to stop.", flush=True)
            cluster.wait(lambda: None, "Ctrl+C", math.inf, pause=0.5)
