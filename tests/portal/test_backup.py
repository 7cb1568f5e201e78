"""A backup restored into an empty deployment, for each kind of database and store."""

import contextlib
import os
import subprocess
import tarfile

import boto3
import pytest
from moto.server import ThreadedMotoServer

from portal.local.cluster import Cluster
from portal.local.processes import commissure as command
from tests.deployment import deployment
from tests.services import PostgreSQL
from workers.site.home import Home
from workers.site.store import Store


def run(cluster, *words):
    return subprocess.run(command(*words), env=os.environ | cluster.environment, capture_output=True, text=True)


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@contextlib.contextmanager
def embedded():
    yield {}


@contextlib.contextmanager
def postgresql_and_bucket():
    bucket = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    bucket.start()
    url, name = f"http://127.0.0.1:{bucket.get_host_and_port()[1]}", os.urandom(4).hex()
    boto3.client("s3", "us-east-1", endpoint_url=url, aws_access_key_id="a", aws_secret_access_key="b").create_bucket(
        Bucket=name
    )
    with PostgreSQL() as database:
        yield {
            "COMMISSURE_DATABASE_URL": database.url,
            "COMMISSURE_STORE": f"s3://{name}/portal",
            "PATH": f"{database.programs}{os.pathsep}{os.environ['PATH']}",
            "AWS_ENDPOINT_URL": url,
            "AWS_ACCESS_KEY_ID": "a",
            "AWS_SECRET_ACCESS_KEY": "b",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
    bucket.stop()


@pytest.mark.parametrize("services", [embedded, postgresql_and_bucket])
def test_a_restored_centre_opens_every_result_and_a_restored_site_holds_no_run_key(services, tmp_path, commissure):
    backup, site_backup = tmp_path / "centre.tar", tmp_path / "site.tar"
    with services() as environment, deployment(tmp_path / "old", environment=environment) as running:
        finished = [running.start(), running.start(rounds=3, values=20_000)]
        results = {one: contents(running.finish(one)) for one in finished}
        unfinished = running.start(rounds=1, work_seconds=600)
        running.reach(unfinished, 2)
        assert run(running.cluster, "backup", backup).returncode == 0
        assert "not empty" in run(running.cluster, "restore", backup).stderr
        assert run(running.cluster, "doctor").stdout.count("ok  ") >= 6
        site = running.homes["A"]
        secret = Store(site.folder).run(unfinished)["secret"]
        assert commissure("site", "backup", site_backup, "--home", site.folder)[0] == 0
        assert commissure("doctor", "--site", site.folder)[1].count("ok  ") >= 5

    with services() as environment:
        cluster = Cluster(tmp_path / "new", environment=environment)
        assert "backup of a site" in run(cluster, "restore", site_backup).stderr
        assert run(cluster, "restore", backup).returncode == 0
        with cluster:
            assert {
                one: contents(cluster.call("portal.local.operating:results_of", one)) for one in finished
            } == results
            assert cluster.call("portal.local.operating:run_status", unfinished)["problem_code"] == "restored"

    assert len(secret) == 32
    assert secret not in site_backup.read_bytes()
    assert commissure("site", "restore", site_backup, "--home", tmp_path / "site")[0] == 0
    assert Home(tmp_path / "site").identity.public == site.identity.public
    assert Store(tmp_path / "site").run(unfinished)["outcome"] == "failed"
    assert commissure("site", "log", "--verify", "--home", tmp_path / "site")[0] == 0


def test_a_damaged_backup_restores_nothing(tmp_path, commissure):
    Home.create(tmp_path / "site", "A")
    commissure("site", "backup", tmp_path / "site.tar", "--home", tmp_path / "site")
    with tarfile.open(tmp_path / "site.tar") as archive:
        os.truncate(tmp_path / "site.tar", archive.getmember("state.sqlite3").offset_data + 100)
    status, _, error = commissure("site", "restore", tmp_path / "site.tar", "--home", tmp_path / "new")
    assert (status, list((tmp_path / "new").iterdir())) == (2, [])
    assert "no whole backup" in error
