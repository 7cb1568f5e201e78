import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tomllib
import urllib.request
from pathlib import Path

import psutil
import pytest

from portal.cli import COMMANDS
from portal.local.ports import free_port
from portal.local.processes import commissure as command
from tests.examples.regression import example

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_explains_itself(name, commissure, capsys):
    with pytest.raises(SystemExit, match="0"):
        commissure(name, "--help")
    assert f"usage: commissure {name}" in capsys.readouterr().out


def test_site_commands_and_the_catalogue_load_neither_django_nor_heavy_libraries():
    code = """
import contextlib, sys
from portal.cli import main
from computations.catalogue import computation_names, find_computation
with contextlib.suppress(SystemExit):
    main(["site", "--help"])
[find_computation(name) for name in computation_names()]
assert "django" not in sys.modules
import workers.site.worker  # kombu looks for Django's lazy strings, but sets nothing up.
print({"django.db", "torch", "ants", "dipy", "nilearn", "sklearn", "matplotlib", "statsmodels"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).splitlines()[-1] == "set()"


def test_the_demo_completes_a_run_and_leaves_no_process_behind(tmp_path):
    port = free_port()
    demo = subprocess.Popen(
        command("demo", "--port", port, "--home", tmp_path / "demo"), stdout=subprocess.PIPE, text=True
    )
    try:
        said = ""
        while "Ctrl+C" not in said and (line := demo.stdout.readline()):
            said += line
        assert f"Ready: http://127.0.0.1:{port}/" in said
        token = re.search(r"^API token: (\S+)$", said, re.MULTILINE)[1]
        request = urllib.request.Request(
            f"http://127.0.0.1:{port}/api/v1/runs/", headers={"Authorization": f"Bearer {token}"}
        )
        assert [run["state"] for run in json.load(urllib.request.urlopen(request))["results"]] == ["done"]
        children = psutil.Process(demo.pid).children()
        listening = [c.laddr.ip for child in children for c in child.net_connections() if c.status == "LISTEN"]
        assert listening == ["127.0.0.1"] * 2
    finally:
        demo.send_signal(signal.SIGTERM)
        demo.wait(30)
    assert psutil.wait_procs(children, timeout=10)[1] == []

    (estimates,) = (tmp_path / "demo").glob("centre/store/results/*/volumes/estimates.csv")
    rows = {tuple(line.split(",")[:2]): line.split(",") for line in estimates.read_text().splitlines()}
    estimate, se = map(float, rows["Left-Hippocampus", "diagnosis[patient]"][2:4])
    assert abs(estimate - -320) < 3 * se


def test_the_demo_never_clears_a_folder_that_is_not_its_own(tmp_path, commissure):
    (tmp_path / "thesis.txt").write_text("years of work")
    assert commissure("demo", "--home", tmp_path)[0] == 2
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.txt"]


@pytest.mark.parametrize(
    ("environment", "words", "cause"),
    [
        ({"COMMISSURE_URL": "http://portal.example"}, [], "https://"),
        ({}, ["--host", "0.0.0.0"], "TLS proxy"),
        ({"COMMISSURE_SECRET_KEY": "secret"}, [], "50 random characters"),
    ],
)
def test_the_portal_refuses_to_start_unsafely(environment, words, cause):
    environment = os.environ | {"DJANGO_SETTINGS_MODULE": "portal.settings"} | environment
    done = subprocess.run(command("serve", *words), env=environment, capture_output=True, text=True, timeout=60)
    assert (done.returncode, cause in done.stderr) == (2, True)


def test_djangos_deployment_check_is_clean_and_migrations_are_up_to_date():
    environment = os.environ | {"DJANGO_SETTINGS_MODULE": "portal.settings", "COMMISSURE_URL": "https://portal.example"}
    for words in (["check", "--deploy", "--fail-level", "WARNING"], ["makemigrations", "--check", "--dry-run"]):
        done = subprocess.run(
            [sys.executable, ROOT / "manage.py", *words], env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr


def test_a_new_computation_passes_its_own_tests_and_is_the_one_in_the_tutorial(tmp_path, commissure):
    package = tmp_path / "package"
    assert commissure("new-computation", "correlation", "--out", package)[0] == 0
    source = (package / "commissure_correlation/__init__.py").read_text()
    assert source in (ROOT / "docs/writing-a-computation.md").read_text()
    assert len(source.splitlines()) < 60

    # What an installer would record from the package's pyproject.toml.
    ((group, points),) = tomllib.loads((package / "pyproject.toml").read_text())["project"]["entry-points"].items()
    (record := package / "commissure_correlation-0.dist-info").mkdir()
    (record / "METADATA").write_text("Name: commissure-correlation\nVersion: 0\n")
    (record / "entry_points.txt").write_text(f"[{group}]\ncorrelation = {points['correlation']}\n")
    tests = [sys.executable, "-m", "pytest", "-q", "-p", "no:django", f"--basetemp={tmp_path / 'scratch'}"]
    done = subprocess.run(tests, cwd=package, capture_output=True, text=True)
    assert "6 passed" in done.stdout, done.stdout


@pytest.mark.parametrize("flags", [[], ["--live"]], ids=["in one process", "live"])
def test_a_failed_simulation_names_the_place_and_leaves_no_result(tmp_path, commissure, flags):
    study = example().write(tmp_path)
    table = tmp_path / "B" / "participants.csv"
    table.write_text(table.read_text().replace(",female", ",unknown", 1))
    status, _, error = commissure("simulate", study, "--out", tmp_path / "out", *flags)
    assert status == 2
    assert all(word in error for word in ("B", "unknown", "row", "participants.csv"))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["A", "B", "C", "study.toml"]


def test_a_missing_extra_is_named(tmp_path, commissure, monkeypatch):
    def lacking_torch(*arguments):
        raise ModuleNotFoundError(name="torch")

    monkeypatch.setattr("computations.catalogue.statistics.regression.least_squares", lacking_torch)
    status, _, error = commissure("simulate", example().write(tmp_path), "--out", tmp_path / "out")
    assert (status, error) == (1, "commissure: this needs Commissure to be installed with its extra [learning]\n")


def test_a_simulation_replaces_its_earlier_result_but_nobodys_files(tmp_path, commissure):
    study, out = example().write(tmp_path / "data"), tmp_path / "out"
    (out / "fit").mkdir(parents=True)
    assert commissure("simulate", study, "--out", out)[0] == 2
    (out / "fit").rmdir()
    (out / "notes.txt").write_text("mine")
    assert commissure("simulate", study, "--out", out)[0] == 0
    shutil.copytree(out / "fit", out / "kept")
    assert commissure("simulate", study, "--out", out)[0] == 0
    assert sorted(path.name for path in out.iterdir()) == ["fit", "kept", "notes.txt", "report.html", "sites"]
