"""Real servers on this machine, which the tests start themselves."""

import contextlib
import getpass
import http.server
import os
import shutil
import socket
import subprocess
import tempfile
import threading
import time
from pathlib import Path

import pytest

NO_POSTGRES = "PostgreSQL is not installed; Debian and conda-forge have it as `postgresql`"
START_SECONDS = 60
POLL_SECONDS = 0.02


def find_initdb():
    found = [shutil.which("initdb"), *Path("/usr/lib/postgresql").glob("*/bin/initdb")]
    return next(filter(None, found), None)


@contextlib.contextmanager
def running_postgres():
    """Yields its address. It listens on a socket in its folder."""
    initdb = find_initdb()
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        options = {"user": "nobody"} if os.getuid() == 0 else {}  # it refuses to run as root
        if options:
            shutil.chown(folder, "nobody")
        options |= {"cwd": folder, "check": True, "stdout": subprocess.DEVNULL}
        control = [Path(initdb).with_name("pg_ctl"), "-D", f"{folder}/data", "-w"]
        subprocess.run([initdb, "-D", f"{folder}/data", "-U", "test", "--no-sync", "-A", "trust"], **options)
        subprocess.run([*control, "-o", f"-F -k {folder} -c listen_addresses=", "start"], **options)
        try:
            yield f"host={folder} user=test dbname=postgres"
        finally:
            subprocess.run([*control, "-m", "immediate", "stop"], **options)


@contextlib.contextmanager
def running_server(program, package, arguments_for):
    """Yields the path of the server's socket. `arguments_for` is given a folder for its data, and that path."""
    found = shutil.which(program, path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
    if not found:
        pytest.skip(f"{program} is not installed; {package}")
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        path = f"{folder}/server.sock"
        with subprocess.Popen([found, *arguments_for(folder, path)], cwd=folder, stdout=subprocess.DEVNULL) as server:
            try:
                _wait_for(server, path)
                yield path
            finally:
                server.kill()


def _wait_for(server, path):
    deadline = time.monotonic() + START_SECONDS
    while True:
        with socket.socket(socket.AF_UNIX) as client:
            if client.connect_ex(path) == 0:
                return
        assert server.poll() is None
        assert time.monotonic() < deadline
        time.sleep(POLL_SECONDS)


def running_redis():
    def arguments(folder, path):
        return ["--port", "0", "--unixsocket", path, "--save", ""]

    return running_server("redis-server", "Debian and conda-forge have it under that name", arguments)


def running_mariadb():
    """Without its tables of users, it starts in an empty folder."""

    def arguments(folder, path):
        small = ["--innodb=OFF", "--default-storage-engine=MyISAM"]
        alone = ["--skip-networking", "--skip-grant-tables", f"--user={getpass.getuser()}"]
        return ["--no-defaults", f"--datadir={folder}", f"--socket={path}", "--log-error=log", *alone, *small]

    return running_server("mariadbd", "Debian has it as `mariadb-server-core`", arguments)


def running_mongodb():
    def arguments(folder, path):
        return ["--dbpath", folder, "--bind_ip", path, "--nounixsocket"]

    return running_server("mongod", "conda-forge has it as `mongodb`", arguments)


class Inbox(http.server.HTTPServer):
    """Stands for a chat or a payment service. It keeps the path of each request."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Receiver)
        self.messages = []
        self.url = f"http://127.0.0.1:{self.server_port}"


class _Receiver(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.messages.append(self.path)
        self.send_response(204)
        self.end_headers()

    def log_message(self, *arguments):
        pass


@contextlib.contextmanager
def running_inbox():
    with Inbox() as inbox:
        thread = threading.Thread(target=inbox.serve_forever, args=(0.01,))
        thread.start()
        try:
            yield inbox
        finally:
            inbox.shutdown()
            thread.join()
