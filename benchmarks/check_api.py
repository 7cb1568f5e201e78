"""schemathesis against a real portal, with addresses that name real objects. It fails on any server error."""

import re
import subprocess
import sys
from pathlib import Path

import tomli_w

from benchmarks.bench_portal import idle_portal
from benchmarks.harness import note


def populate():
    """Runs in the portal's own Django. Returns a token that may do everything, and what addresses can name."""
    from tests import cast

    world = cast.build()
    world.site.stewards.add(world.people["admin"])
    parts = {part: getattr(world, part).pk for part in ("study", "membership", "invitation", "join_request", "webhook")}
    parts |= {"consortium": "brains", "site": "North", "run": str(world.run.pk), "other_run": str(world.done.pk)}
    return world.token("admin").secret, parts


def main(folder):
    with idle_portal(folder / "centre") as cluster:
        token, parts = cluster.call("benchmarks.check_api:populate")
        real = {"parameters": {f"path.{name}": value for name, value in parts.items()}}
        finished = {"parameters": {"path.run": parts["other_run"], "path.name": "fit/estimates.csv"}}
        real["operations"] = [{"include-path-regex": "/(tables|files|results|compare)"} | finished]
        # Deleting comes last, or most other requests would find nothing.
        for label, choice in (("all but DELETE", "--exclude-method"), ("DELETE", "--include-method")):
            (folder / "schemathesis.toml").write_text(tomli_w.dumps(real))
            command = [Path(sys.executable).with_name("schemathesis"), "run", f"{cluster.url}/api/v1/schema/"]
            command += ["-H", f"Authorization: Bearer {token}", choice, "DELETE", "--seed", "1", "-n", "10"]
            command += ["--checks", "not_a_server_error,response_schema_conformance,status_code_conformance"]
            command += ["--phases", "coverage,fuzzing", "--no-shrink", "--suppress-health-check", "all"]
            done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
            if done.returncode:
                sys.exit(done.stdout + done.stderr + (folder / "centre/logs/portal.log").read_text()[-5000:])
            note(f"schemathesis, {label}", re.search(r"\d+ generated.*", done.stdout)[0])
