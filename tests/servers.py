"""Real servers on this machine, which the tests start themselves."""

import contextlib
import http.server
import os
import shutil
import subprocess
import tempfile
import threading
from pathlib import Path

NO_POSTGRES = "PostgreSQL is not installed; Debian and conda-forge have it as `postgresql`"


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
