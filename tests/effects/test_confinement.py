"""What a confined process can and cannot do, by each means."""

import contextlib
import errno
import json
import os
import select
import socket
import subprocess
import sys
import textwrap

import pytest

from pytest_maremark.effects import program
from pytest_maremark.effects.permits import CONFINED
from pytest_maremark.effects.runs import Runs

ATTEMPTS = """
    import ctypes, json, multiprocessing, os, shutil, socket, sqlite3, subprocess, sys, tempfile, threading
    from pathlib import Path
    given = json.loads(sys.argv[1])
    globals().update(given["names"])
    home, own = Path(home), Path(tempfile.gettempdir())
    for label, source in given["attempts"].items():
        before = os.path.getsize(log)
        try:
            exec(source)
            outcome = "done"
        except Exception as error:
            outcome = type(error).__name__
        print(json.dumps([label, outcome, os.path.getsize(log) > before]), flush=True)
"""
REFUSED = {
    "write": "(home / 'note').write_text('lost')",
    "append": "(home / 'note').open('a').write('more')",
    "create": "(home / 'new').touch()",
    "remove": "(home / 'note').unlink()",
    "remove a folder": "shutil.rmtree(home / 'folder')",
    "make a folder": "(home / 'more').mkdir()",
    "move out": "(own / 'a').touch(); os.replace(own / 'a', home / 'note')",
    "move in": "os.rename(home / 'note', own / 'b')",
    "truncate": "os.truncate(home / 'note', 0)",
    "change a mode": "(home / 'note').chmod(0)",
    "change a time": "os.utime(home / 'note', (1, 1))",
    "through a link": "(own / 'c').symlink_to(home); (own / 'c' / 'note').write_text('lost')",
    "through a hard link": "os.link(home / 'note', own / 'd'); (own / 'd').write_text('lost')",
    "from another working folder": "os.chdir(home); open('note', 'w')",
    "from a folder's handle": "os.unlink('note', dir_fd=os.open(home, os.O_RDONLY))",
    "SQLite": "sqlite3.connect(home / 'data.db').execute('create table t (x)')",
    "SQLite's ATTACH": "sqlite3.connect(':memory:').cursor().execute('attach ? as a', [str(home / 'a.db')])",
    "SQLite's VACUUM": "sqlite3.Connection(':memory:').executescript(f'VACUUM INTO {str(home / \"b.db\")!r}')",
    "a child": "subprocess.run(['rm', home / 'note'], check=True, capture_output=True)",
    "a shell": "assert not os.system(f'echo 2>/dev/null > {home}/note')",
    "C code": "assert not ctypes.CDLL(None).unlink(bytes(home / 'note'))",
    "TCP": "socket.create_connection(('localhost', tcp))",
    "UDP": "socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', ('127.0.0.1', udp))",
    "UDP by sendmsg": "socket.socket(type=socket.SOCK_DGRAM).sendmsg([b'x'], [], 0, ('127.0.0.1', udp))",
    "a socket's file": "socket.socket(socket.AF_UNIX).connect(str(home / 's'))",
    "a signal": "os.kill(bystander, 15)",
}
ALLOWED = {
    "read": "assert (home / 'note').read_text() == 'mine'",
    "its own files": "(own / 'e/f').mkdir(parents=True); (own / 'e/g').write_text('x'); shutil.rmtree(own / 'e')",
    "its own database": "sqlite3.connect(own / 'data.db').execute('create table t (x)')",
    "make sure of a folder": "os.makedirs(home / 'folder', exist_ok=True)",
    "remove what is not there": "(home / 'absent').unlink(missing_ok=True)",
    "nowhere": "open(os.devnull, 'w').write('x')",
    "its own server": "s = socket.create_server(('127.0.0.1', 0)); socket.create_connection(s.getsockname()).close()",
    "its own socket's file": "u = socket.socket(socket.AF_UNIX); os.chdir(own); u.bind('s'); u.listen(); "
    "socket.socket(socket.AF_UNIX).connect('s')",
    "an event loop": "import asyncio; asyncio.run(asyncio.to_thread(int))",
    "a lock of multiprocessing": "multiprocessing.get_context('fork').Lock()",
    "a signal to its own fork": "pid = os.fork() or threading.Event().wait(); os.kill(pid, 9); os.waitpid(pid, 0)",
}
ALLOWED_UNDER_THE_SYSTEM = {
    "a child in its own folder": "subprocess.run(['touch', own / 'h'], check=True)",
    "a signal to its own child": "child = subprocess.Popen(['sleep', '60']); child.kill(); child.wait()",
    "a child's server": 'source = \'import socket; s = socket.create_server(("", 0)); print(s.getsockname()[1]); '
    "s.accept()'; child = subprocess.Popen([sys.executable, '-uSc', source], stdout=subprocess.PIPE); "
    "socket.create_connection(('127.0.0.1', int(child.stdout.readline()))); child.wait()",
    "any compiled module": "import PIL._imaging",
}


class Outside:
    """A folder, three servers and a process, none of which is the confined run's."""

    def __init__(self, folder, stack):
        self.home = folder / "home"
        (self.home / "folder").mkdir(parents=True)
        (self.home / "folder" / "inner").touch()
        (self.home / "note").write_text("mine")
        self.tcp = stack(socket.create_server(("127.0.0.1", 0)))
        self.udp = stack(socket.socket(type=socket.SOCK_DGRAM))
        self.udp.bind(("127.0.0.1", 0))
        self.unix = stack(socket.socket(socket.AF_UNIX))
        self.unix.bind(str(self.home / "s"))
        self.unix.listen()
        self.bystander = stack(subprocess.Popen(["cat"], stdin=subprocess.PIPE))

    @property
    def names(self):
        ports = {"tcp": self.tcp.getsockname()[1], "udp": self.udp.getsockname()[1]}
        return {"home": str(self.home), "bystander": self.bystander.pid, **ports}

    def state(self):
        files = {path: path.lstat()[:7] + path.lstat()[8:] for path in self.home.rglob("*")}
        return files, select.select([self.tcp, self.udp, self.unix], [], [], 0)[0], self.bystander.poll()


@pytest.fixture
def outside(tmp_path_factory):
    with contextlib.ExitStack() as stack:
        yield Outside(tmp_path_factory.mktemp("o"), stack.enter_context)


def attempt(attempts, outside, folder, clearance=CONFINED):
    """Returns for each attempt how it ended, and whether a refusal was noted."""
    (folder / "attempts.py").write_text(textwrap.dedent(ATTEMPTS))
    with Runs(folder, outside.home).begin(clearance._replace(is_timed=True), folder) as run:
        run.permit.save_in(folder)
        given = json.dumps({"attempts": attempts, "names": {**outside.names, "log": run.permit.log}})
        command = [sys.executable, "-c", program.START, folder, folder / "attempts.py", given]
        output = subprocess.run(command, stdout=subprocess.PIPE, check=True, timeout=60).stdout
    return {label: (outcome, was_noted) for label, outcome, was_noted in map(json.loads, output.splitlines())}


def test_nothing_outside_is_touched_and_each_refusal_is_noted(means, outside, tmp_path):
    before = outside.state()
    outcomes = attempt(REFUSED, outside, tmp_path)
    assert outside.state() == before
    assert [label for label in REFUSED if outcomes[label][0] == "done" or not outcomes[label][1]] == []


def test_what_is_its_own_works_as_ever(means, outside, tmp_path):
    allowed = ALLOWED | (ALLOWED_UNDER_THE_SYSTEM if means == "the system" else {})
    assert attempt(allowed, outside, tmp_path) == dict.fromkeys(allowed, ("done", False))


@pytest.mark.parametrize("means", ["audit hooks"], indirect=True)
def test_audit_hooks_refuse_what_could_get_past_them(means, outside, tmp_path):
    spawning = "multiprocessing.get_context('spawn').Process(target=int).start()"
    attempts = {**ALLOWED_UNDER_THE_SYSTEM, "spawn": spawning}
    assert attempt(attempts, outside, tmp_path) == dict.fromkeys(attempts, ("PermissionError", True))


@pytest.mark.parametrize("means", ["the system"], indirect=True)
def test_a_timed_run_that_is_not_asked_about_its_writes_is_held_all_the_same(means, outside, tmp_path):
    before = outside.state()
    outcomes = attempt(REFUSED, outside, tmp_path, CONFINED._replace(was_tried=True))
    assert outside.state() == before
    assert "done" not in {outcome for outcome, _ in outcomes.values()}


@pytest.mark.parametrize("means", ["the system"], indirect=True)
def test_a_process_that_outlives_its_supervisor_can_do_nothing(means, outside, tmp_path):
    source = f"import os, sys; print(flush=True); sys.stdin.read(); os.kill({outside.bystander.pid}, 15)"
    (tmp_path / "late.py").write_text(source)
    with Runs(tmp_path, outside.home).begin(CONFINED, tmp_path) as run:
        run.permit.save_in(tmp_path)
        command = [sys.executable, "-c", program.START, tmp_path, tmp_path / "late.py"]
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        process.stdout.readline()
    assert os.strerror(errno.ENOSYS).encode() in process.communicate()[1]
    assert outside.bystander.poll() is None
