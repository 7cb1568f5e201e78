"""A real PostgreSQL server for tests, on loopback."""

import glob
import os
import pwd
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import psutil
import psycopg2

from portal.local.ports import free_port
from portal.local.processes import wait_until


class PostgreSQL:
    def __init__(self):
        initdb = shutil.which("initdb") or max(glob.glob("/usr/lib/postgresql/*/bin/initdb"))
        self.programs = Path(initdb).resolve().parent
        self.folder, self.port = Path(tempfile.mkdtemp(prefix="commissure-postgresql-")), free_port()
        password = os.urandom(12).hex()
        self.url = f"postgresql://commissure:{password}@127.0.0.1:{self.port}/postgres"
        (self.folder / "password").write_text(password)
        self._as_owner = {}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            nobody = pwd.getpwnam("nobody")
            self._as_owner = {"user": nobody.pw_uid, "group": nobody.pw_gid}
            os.chown(self.folder, nobody.pw_uid, nobody.pw_gid)
        options = ["-D", "data", "-U", "commissure", "-A", "password", "--pwfile=password", "-E", "UTF8", "--no-sync"]
        subprocess.run([initdb, *options], cwd=self.folder, check=True, capture_output=True, **self._as_owner)
        self.start()

    def start(self):
        options = ["-D", "data", "-p", str(self.port), "-h", "127.0.0.1", "-k", "", "-c", "max_connections=200"]
        with open(self.folder / "log", "ab") as log:
            self.process = subprocess.Popen(
                [self.programs / "postgres", *options], cwd=self.folder, stdout=log, stderr=log, **self._as_owner
            )
        wait_until(self._answers, "PostgreSQL", 60)

    def _answers(self):
        try:
            psycopg2.connect(self.url).close()
        except psycopg2.OperationalError:
            assert self.process.poll() is None, (self.folder / "log").read_text()
            return False
        return True

    def kill(self):
        """As a power cut would: the server and all its backends at once."""
        self.process.send_signal(signal.SIGSTOP)
        backends = psutil.Process(self.process.pid).children()
        for process in backends:
            process.kill()
        self.process.kill()
        self.process.wait()
        psutil.wait_procs(backends, timeout=10)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()
        shutil.rmtree(self.folder)
