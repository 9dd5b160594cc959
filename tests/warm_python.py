"""Starts `python -P -m MODULE` as a fork of a template that has already imported pytest and our package.

A run of the gate starts many Pythons, and importing takes most of their time. A fork is a true child of the process
that asks for it, with its own arguments, environment, folder and streams, and behind a real `subprocess.Popen`. It
differs from a fresh Python in the modules that are loaded, in its hash seed and in its memory layout. A test of those
asks for the fixture `real_starts`.

`forks_of` makes `subprocess` use a template, which is this file run as a program. A run of our plugin gets a template
of its own, so that the gate's sessions and workers are forks too. It all needs Linux.
"""

import atexit
import contextlib
import ctypes
import gc
import importlib
import importlib.machinery
import inspect
import io
import json
import os
import pkgutil
import runpy
import signal
import socket
import subprocess
import sys
import threading
import traceback
import warnings

HASH_SEED = "0"
"""`pytest --maremark` wants this one, and would otherwise start itself again."""
MOST_REQUEST_BYTES = 2**20
STREAMS = (0, 1, 2)
PR_SET_CHILD_SUBREAPER = 36
PR_GET_CHILD_SUBREAPER = 37

IMITATED_VARIABLES = {"PYTHONPATH", "PYTHONHASHSEED", "PYTHONDONTWRITEBYTECODE", "PYTHONUNBUFFERED"}
"""Python reads its variables only as it starts. With any other than these, it is started afresh."""
HEAVY_LIBRARIES = ("numpy", "scipy", "matplotlib", "hypothesis", "xdist", "asv_runner", "yaml", "jinja2")
"""A module of ours that needs one of these is not loaded beforehand."""
KEPT_ASIDE = ("numpy.random", "hypothesis.strategies", "hypothesis.stateful")
"""The gate acts on whether these libraries are loaded. So a fork has them ready, but hidden until it imports them."""

prctl = ctypes.CDLL(None).prctl
real_execute_child = subprocess.Popen._execute_child


# The side that asks for forks


class Template:
    """A template, as its parent sees it. It ends when its connection is closed."""

    def __init__(self, connection):
        self._connection = connection
        self._parent = os.getpid()
        self._lock = threading.Lock()

    def can_start(self, call):
        """Says whether a fork can stand in for this call of `Popen._execute_child`."""
        is_a_module = list(call["args"][:3]) == [sys.executable, "-P", "-m"]
        variables = {name for name in call["env"] or os.environ if name.startswith("PYTHON")}
        is_plain = not call["preexec_fn"] and not call["pass_fds"] and variables <= IMITATED_VARIABLES
        return is_a_module and is_plain and os.getpid() == self._parent

    def start(self, process, call):
        request = {
            "arguments": [os.fspath(argument) for argument in call["args"]],
            "folder": os.fspath(call["cwd"] or os.getcwd()),
            "environment": dict(call["env"] or os.environ),
            "is_a_new_session": call["start_new_session"],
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
        else:
            real_execute_child(process, *arguments)

    return execute_child


@contextlib.contextmanager
def running_template():
    connection, other_end = socket.socketpair(type=socket.SOCK_SEQPACKET)
    environment = {"PYTHONHASHSEED": HASH_SEED, "OPENBLAS_NUM_THREADS": "1", "HYPOTHESIS_NO_PLUGINS": "1"}
    with other_end:
        process = subprocess.Popen([sys.executable, "-P", __file__], cwd="/", env=environment, stdin=other_end)
    with process, connection:
        yield Template(connection)


# The template


class HiddenLibraries:
    """Takes whole libraries out of `sys.modules`. As an import finder, it puts each back when it is first imported."""

    def __init__(self, libraries):
        self._modules = {library: {} for library in libraries}
        for name in list(sys.modules):
            library, _, _ = name.partition(".")
            if library in libraries:
                self._modules[library][name] = sys.modules.pop(name)

    def find_spec(self, name, path=None, target=None):
        if name in self._modules:
            return importlib.machinery.ModuleSpec(name, self)
        return None

    def create_module(self, spec):
        return None

    def exec_module(self, placeholder):
        sys.modules.update(self._modules.pop(placeholder.__name__))
        if placeholder.__name__ == "hypothesis":  # It chose its folder when it was imported.
            sys.modules["hypothesis.configuration"].set_hypothesis_home_dir(os.path.abspath(".hypothesis"))


def import_our_light_modules():
    import pytest_maremark
    from pytest_maremark.runner.items.pytest_private import OWN_MODULES

    sys.modules.update(dict.fromkeys(HEAVY_LIBRARIES))  # With None there, an import of the name fails.
    our_modules = [module.name for module in pkgutil.walk_packages(pytest_maremark.__path__, "pytest_maremark.")]
    for name in (*OWN_MODULES, "pdb", *our_modules):
        with contextlib.suppress(ImportError):
            importlib.import_module(name)
    for name in HEAVY_LIBRARIES:
        del sys.modules[name]


def warm_up():
    gc.disable()
    import_our_light_modules()
    for name in KEPT_ASIDE:
        importlib.import_module(name)
    libraries = {name.partition(".")[0] for name in KEPT_ASIDE}
    sys.meta_path.insert(0, HiddenLibraries(libraries))
    gc.freeze()
    gc.enable()


def serve(connection):
    """Forks for each request. It returns only in a fork, with that fork's request and streams."""
    while True:
        request, streams, _, _ = socket.recv_fds(connection, MOST_REQUEST_BYTES, len(STREAMS))
        if not request:
            os._exit(0)
        request = json.loads(request)
        pid_to_read, pid_to_write = os.pipe()
        go_between = os.fork()
        if go_between == 0:
            become_an_orphan()
            if request["is_a_new_session"]:
                os.setsid()
            os.write(pid_to_write, str(os.getpid()).encode())
            for descriptor in (pid_to_read, pid_to_write, connection.detach()):
                os.close(descriptor)
            return request, streams
        os.waitpid(go_between, 0)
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
    sys.dont_write_bytecode = bool(os.environ.get("PYTHONDONTWRITEBYTECODE"))
    python_path = [os.path.abspath(entry) for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry]
    sys.path[:0] = python_path
    if importlib.machinery.PathFinder.find_spec("sitecustomize", python_path):
        sys.modules.pop("sitecustomize", None)
        importlib.import_module("sitecustomize")


def unbuffered_text(descriptor, errors):
    return io.TextIOWrapper(io.FileIO(descriptor, "w", closefd=False), "utf-8", errors, write_through=True)


def run_module(module, *arguments):
    """Returns the module's exit code."""
    sys.argv = ["-m", *arguments]
    warnings.filterwarnings("ignore", ".* found in sys.modules after import of package", RuntimeWarning, "runpy")
    try:
        runpy.run_module(module, run_name="__main__", alter_sys=True)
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
    warm_up()
    request, streams = serve(connection)
    if any(argument.startswith("--maremark") for argument in request["arguments"]):
        request, streams = with_a_template_of_its_own(request, streams)
    start_like_python(request, streams)
    _python, _safe_path, _dash_m, *command = request["arguments"]
    end_like_python(run_module(*command))


if __name__ == "__main__":
    main()
