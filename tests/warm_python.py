"""Starts `python [-P] -m MODULE` as a fork of a template that has already imported pytest and our package.

A run of the gate starts many Pythons, and importing takes most of their time. A fork is a true child of the process
that asks for it, with its own arguments, environment, folder and streams, and behind a real `subprocess.Popen`. It
differs from a fresh Python in the modules that are loaded, in its hash seed and in its memory layout. A test of those
asks for the fixture `real_starts`.

`forks_of` makes `subprocess` use a template, which is this file run as a program. A run of our plugin gets a template
of its own, so that the gate's sessions and workers are forks too. In a script for bash, the commands `pytest` and
`maremark` are forks as well, although not the shell's children (`warm_script.py`). `warm_up.py` has what a template
does before its first fork. It all needs Linux.
"""

import atexit
import contextlib
import ctypes
import importlib
import importlib.machinery
import importlib.metadata
import importlib.util
import inspect
import io
import json
import os
import runpy
import shlex
import signal
import socket
import subprocess
import sys
import sysconfig
import tempfile
import threading
import traceback
import warnings
from pathlib import Path

HASH_SEED = "0"
"""`pytest --maremark` wants this one, and would otherwise start itself again."""
MOST_REQUEST_BYTES = 2**20
STREAMS = (0, 1, 2)
PR_SET_CHILD_SUBREAPER = 36
PR_GET_CHILD_SUBREAPER = 37

IMITATED_VARIABLES = {"PYTHONPATH", "PYTHONHASHSEED", "PYTHONDONTWRITEBYTECODE", "PYTHONUNBUFFERED"}
"""Python reads its variables only as it starts. With any other than these, it is started afresh."""
CONSOLE_SCRIPTS = ("pytest", "maremark")

prctl = ctypes.CDLL(None).prctl
real_execute_child = subprocess.Popen._execute_child


# The side that asks for forks


class Template:
    """A template, as its parent sees it. It ends when its connection is closed."""

    def __init__(self, connection, stand_ins=None):
        self._connection = connection
        self._stand_ins = stand_ins
        """The folder of the commands that stand in for the console scripts."""
        self._parent = os.getpid()
        self._lock = threading.Lock()

    def can_start(self, call):
        """Says whether a fork can stand in for this call of `Popen._execute_child`."""
        words = [word for word in call["args"][:3] if word != "-P"]
        return words[:2] == [sys.executable, "-m"] and self._is_plain(call)

    def can_serve_shell(self, call):
        """Says whether this call starts bash, and forks can stand in for the console scripts that it runs."""
        return bool(self._stand_ins) and call["args"][0] == "bash" and self._is_plain(call)

    def _is_plain(self, call):
        variables = {name for name in call["env"] or os.environ if name.startswith("PYTHON")}
        is_imitated = not call["preexec_fn"] and not call["pass_fds"] and variables <= IMITATED_VARIABLES
        return is_imitated and os.getpid() == self._parent

    def offer_stand_ins(self, call):
        """Changes a call that starts bash, so that the shell finds the stand-ins first."""
        environment = dict(call["env"] or os.environ)
        environment["PATH"] = f"{self._stand_ins}{os.pathsep}{environment['PATH']}"
        call["env"] = environment
        call["pass_fds"] = (self._connection.fileno(),)

    def start(self, process, call):
        request = {
            "arguments": [os.fspath(argument) for argument in call["args"]],
            "folder": os.fspath(call["cwd"] or os.getcwd()),
            "environment": dict(call["env"] or os.environ),
            "is_a_new_session": call["start_new_session"],
            "wants_the_exit_code": False,
        }
        given_streams = (call["p2cread"], call["c2pwrite"], call["errwrite"])
        streams = [given if given >= 0 else inherited for given, inherited in zip(given_streams, STREAMS, strict=True)]
        with self._lock, adopting_orphans():
            socket.send_fds(self._connection, [json.dumps(request).encode()], streams)
            process.pid = int(self._connection.recv(MOST_REQUEST_BYTES))
        process._child_created = True
        pipe_ends = ("p2cread", "p2cwrite", "c2pread", "c2pwrite", "errread", "errwrite")
        process._close_pipe_fds(*(call[name] for name in pipe_ends))


@contextlib.contextmanager
def adopting_orphans():
    """The template leaves each fork an orphan, and meanwhile Linux makes such a one the child of this process."""
    setting_before = ctypes.c_int()
    prctl(PR_GET_CHILD_SUBREAPER, ctypes.byref(setting_before), 0, 0, 0)
    prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    try:
        yield
    finally:
        if not setting_before.value:
            prctl(PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0)


def forks_of(template):
    """Returns a replacement for `Popen._execute_child`."""
    signature = inspect.signature(real_execute_child)

    def execute_child(process, *arguments):
        call = signature.bind(process, *arguments).arguments
        if template.can_start(call):
            template.start(process, call)
            return
        if template.can_serve_shell(call):
            template.offer_stand_ins(call)
        real_execute_child(**call)

    return execute_child


@contextlib.contextmanager
def running_template():
    connection, other_end = socket.socketpair(type=socket.SOCK_SEQPACKET)
    environment = {"PYTHONHASHSEED": HASH_SEED, "OPENBLAS_NUM_THREADS": "1", "HYPOTHESIS_NO_PLUGINS": "1"}
    with tempfile.TemporaryDirectory(prefix="warm-python-") as folder:
        stand_ins = Path(folder, "bin")
        write_stand_ins(stand_ins, connection)
        with other_end:
            command = [sys.executable, "-P", __file__, folder]
            process = subprocess.Popen(command, cwd="/", env=environment, stdin=other_end)
        with process, connection:
            yield Template(connection, stand_ins)


def write_stand_ins(folder, connection):
    folder.mkdir()
    program = Path(__file__).with_name("warm_script.py")
    for name in CONSOLE_SCRIPTS:
        real_script = Path(sysconfig.get_path("scripts"), name)
        words = [sys.executable, "-I", "-S", program, connection.fileno(), real_script]
        stand_in = folder / name
        stand_in.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, words))} "$@"\n', encoding="utf-8")
        stand_in.chmod(0o755)


# The template


def warm_up(folder):
    """Runs `warm_up.py`, by its path since the tests are not on the template's `sys.path`."""
    spec = importlib.util.spec_from_file_location("warm_up", Path(__file__).with_name("warm_up.py"))
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.warm_up(folder, CONSOLE_SCRIPTS)


def serve(connection):
    """Forks for each request. It returns only in a fork, with that fork's request and streams."""
    while True:
        request, streams, _, _ = socket.recv_fds(connection, MOST_REQUEST_BYTES, len(STREAMS))
        if not request:
            os._exit(0)
        request = json.loads(request)
        pid_to_read, pid_to_write = os.pipe()
        child = os.fork()
        if child == 0:
            if not request["wants_the_exit_code"]:
                become_an_orphan()
            if request["is_a_new_session"]:
                os.setsid()
            os.write(pid_to_write, str(os.getpid()).encode())
            for descriptor in (pid_to_read, pid_to_write, connection.detach()):
                os.close(descriptor)
            return request, streams
        _, status = os.waitpid(child, 0)
        if request["wants_the_exit_code"]:
            connection.send(str(os.waitstatus_to_exitcode(status)).encode())
        else:
            connection.send(os.read(pid_to_read, MOST_REQUEST_BYTES))
        for descriptor in (*streams, pid_to_read, pid_to_write):
            os.close(descriptor)


def become_an_orphan():
    """Goes on in a fork, once this process has ended."""
    go_between = os.getpid()
    if os.fork():
        os._exit(0)
    while os.getppid() == go_between:
        os.sched_yield()


def with_a_template_of_its_own(request, streams):
    """Forks a template for this process to use. It also returns in that template's forks, with their own requests."""
    connection, other_end = socket.socketpair(type=socket.SOCK_SEQPACKET)
    if os.fork():
        other_end.close()
        subprocess.Popen._execute_child = forks_of(Template(connection))
        return request, streams
    connection.close()
    for descriptor in streams:
        os.close(descriptor)
    os.setsid()  # A signal to the gate's process group is not meant for it.
    return serve(other_end)


# A fork


def start_like_python(request, streams):
    """Does what Python would have done before it runs the module."""
    for given, stream in zip(streams, STREAMS, strict=True):
        os.dup2(given, stream)
        os.close(given)
    sys.stdin = sys.__stdin__ = open(0, encoding="utf-8", closefd=False)  # noqa: SIM115
    sys.stdout = sys.__stdout__ = unbuffered_text(1, "strict")
    sys.stderr = sys.__stderr__ = unbuffered_text(2, "backslashreplace")
    signal.signal(signal.SIGINT, signal.default_int_handler)
    os.chdir(request["folder"])
    os.environ.clear()
    os.environ.update(request["environment"])
    sys.orig_argv = request["arguments"]
    if "--maremark" in sys.orig_argv:  # A fork has this seed already, so it need not start itself again to get it.
        os.environ.setdefault("PYTHONHASHSEED", HASH_SEED)
    sys.dont_write_bytecode = bool(os.environ.get("PYTHONDONTWRITEBYTECODE"))
    python_path = [os.path.abspath(entry) for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry]
    sys.path[:0] = python_path
    if importlib.machinery.PathFinder.find_spec("sitecustomize", python_path):
        sys.modules.pop("sitecustomize", None)
        importlib.import_module("sitecustomize")


def unbuffered_text(descriptor, errors):
    return io.TextIOWrapper(io.FileIO(descriptor, "w", closefd=False), "utf-8", errors, write_through=True)


def run_program(words):
    """Runs what these words after `python` name, which is a module or a script."""
    if words[0] == "-P":
        words = words[1:]
    elif words[0] == "-m":
        sys.path.insert(0, os.getcwd())
    else:
        sys.path.insert(0, os.path.dirname(words[0]))

    if words[0] == "-m":
        _, module, *arguments = words
        sys.argv = ["-m", *arguments]
        warnings.filterwarnings("ignore", ".* found in sys.modules after import of package", RuntimeWarning, "runpy")
        runpy.run_module(module, run_name="__main__", alter_sys=True)
    else:
        sys.argv = list(words)
        runpy.run_path(words[0], run_name="__main__")


def exit_code_of(words):
    try:
        run_program(words)
    except SystemExit as stop:
        if isinstance(stop.code, int | None):
            return stop.code or 0
        print(stop.code, file=sys.stderr)
        return 1
    except BaseException:
        traceback.print_exc()
        return 1
    return 0


def end_like_python(exit_code):
    """Leaves out only the freeing of objects, which would copy every page of the template."""
    try:
        threading._shutdown()
        atexit._run_exitfuncs()
        sys.stdout.flush()
        sys.stderr.flush()
    finally:
        os._exit(exit_code)


def main():
    connection = socket.socket(fileno=os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDWR), 0)
    warm_up(sys.argv[1])
    request, streams = serve(connection)
    if any(argument.startswith("--maremark") for argument in request["arguments"]):
        request, streams = with_a_template_of_its_own(request, streams)
    start_like_python(request, streams)
    _python, *words = request["arguments"]
    end_like_python(exit_code_of(words))


if __name__ == "__main__":
    main()
