"""Servers of a benchmark's own. Each listens on a free port of the loopback address, and ends with its `with` block."""

import contextlib
import os
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path

from . import harness

HOST = "127.0.0.1"
POSTGRES_USER = "postgres"
START_SECONDS = 30
POLL_SECONDS = 0.05


def free_port():
    with socket.create_server((HOST, 0)) as listener:
        return listener.getsockname()[1]


def find_program(name):
    found = shutil.which(name)
    if found is None:
        raise SystemExit(f"{name} is not on PATH; conda-forge has the packages `postgresql` and `redis-server`")
    return Path(found)


class Postgres:
    """A PostgreSQL server that trusts every client, and can go back to a saved state."""

    def __init__(self, folder):
        self.port = free_port()
        self._folder = folder
        self._data = folder / "data"
        self._saved = folder / "saved"
        # The clients must be of the server's version, so they all come from one folder.
        self._programs = find_program("initdb").resolve().parent

    def url(self, database):
        return f"postgresql://{POSTGRES_USER}:not-checked@{HOST}:{self.port}/{database}"

    def create(self):
        options = ["--no-sync", "--auth=trust", "--encoding=UTF8", "--locale=C", f"--username={POSTGRES_USER}"]
        self._run_as_owner(self._programs / "initdb", *options, self._data)
        settings = [f"listen_addresses = '{HOST}'", f"port = {self.port}", "unix_socket_directories = ''"]
        # The data is thrown away, so nothing need wait for the disk.
        settings.append("fsync = off")
        with (self._data / "postgresql.conf").open("a", encoding="utf-8") as file:
            print(*settings, sep="\n", file=file)

    def start(self):
        self._control("start", f"--log={self._folder / 'log'}")

    def stop(self):
        if (self._data / "postmaster.pid").exists():
            self._control("stop", "--mode=fast")

    def save(self):
        self.stop()
        self._run_as_owner("cp", "-a", self._data, self._saved)
        self.start()

    def restore(self):
        self.stop()
        shutil.rmtree(self._data)
        self._run_as_owner("cp", "-a", self._saved, self._data)
        self.start()

    def query(self, statement, database="postgres"):
        """Returns a line for each row."""
        options = ["--no-psqlrc", "--tuples-only", "--no-align", f"--command={statement}"]
        return self._run_client("psql", database, *options)

    def dump(self, database, *options):
        """Returns the lines that pg_dump prints."""
        return self._run_client("pg_dump", database, *options)

    def _run_client(self, name, database, *options):
        command = [self._programs / name, *options, self.url(database)]
        return subprocess.check_output(command, encoding="utf-8").splitlines()

    def _control(self, *arguments):
        self._run_as_owner(self._programs / "pg_ctl", f"--pgdata={self._data}", "--wait", *arguments)

    def _run_as_owner(self, *command):
        owner = self._folder.stat().st_uid
        subprocess.run(command, cwd=self._folder, user=owner, check=True, stdout=subprocess.DEVNULL)


@contextlib.contextmanager
def postgres():
    # PostgreSQL refuses to run as root, and another user may be unable to enter root's own temporary folder.
    with tempfile.TemporaryDirectory(prefix="quality-postgres-", dir="/tmp") as folder:
        if os.getuid() == 0:
            shutil.chown(folder, "nobody")
        server = Postgres(Path(folder))
        server.create()
        try:
            server.start()
            yield server
        finally:
            server.stop()


@contextlib.contextmanager
def redis():
    """Yields the server's URL."""
    port = free_port()
    command = [find_program("redis-server"), "--bind", HOST, "--port", str(port), "--save", ""]
    with harness.folder() as folder, subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) as process:
        try:
            wait_for_port(port)
            yield f"redis://{HOST}:{port}"
        finally:
            process.terminate()


def wait_for_port(port):
    deadline = time.monotonic() + START_SECONDS
    while time.monotonic() < deadline:
        with contextlib.suppress(ConnectionRefusedError), socket.create_connection((HOST, port)):
            return
        time.sleep(POLL_SECONDS)
    raise TimeoutError(f"nothing listens on port {port} after {START_SECONDS} s")
