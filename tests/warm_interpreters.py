"""Forks the interpreters of a run's workers from one template, so that pytest is imported once and not for each pair.

A fresh interpreter gives each pair its own memory layout and hash seed, which a fake clock cannot see. Everything after
the imports is the package's own code. `shortcuts.py` copies this file beside a project's plugins, where the run's first
process calls `install`. Run as a program, it is the template.
"""

import contextlib
import gc
import importlib
import json
import os
import select
import signal
import socket
import subprocess
import sys
import threading
import traceback

from pytest_maremark import system

INTERPRETER_MODULE = "pytest_maremark.runner.workers.interpreter"
MOST_REQUEST_BYTES = 2**20
SECONDS_TO_END = 30


class ForkedInterpreter:
    """Has the part of `subprocess.Popen` that the launcher uses."""

    def __init__(self, stdin, lifeline):
        self.stdin = stdin
        self._lifeline = lifeline
        """The reading end of a pipe that the interpreter and its workers hold open for as long as they live."""

    def has_ended_within(self, seconds):
        readable, _, _ = select.select([self._lifeline], [], [], seconds)
        return bool(readable)

    def poll(self):
        return 0 if self.has_ended_within(0) else None


class Template:
    """The template as the run's first process sees it. It starts on demand, and ends when that process does."""

    def __init__(self):
        self._lock = threading.Lock()
        self._connection = None

    def _start(self, environment):
        self._connection, other_end = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with other_end:
            self._process = subprocess.Popen(
                [sys.executable, "-P", __file__],
                cwd="/",
                env=environment,
                stdin=other_end,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )

    @contextlib.contextmanager
    def fork(self, arguments, folder, environment, log):
        input_to_read, input_to_write = os.pipe()
        lifeline, lifeline_to_hold = os.pipe()
        request = json.dumps([arguments, str(folder), environment]).encode()
        with self._lock:
            if self._connection is None:
                self._start(environment)
            socket.send_fds(self._connection, [request], [input_to_read, log.fileno(), lifeline_to_hold])
        os.close(input_to_read)
        os.close(lifeline_to_hold)
        with open(input_to_write, "wb") as stdin, open(lifeline, "rb") as lifeline_file:
            interpreter = ForkedInterpreter(stdin, lifeline_file)
            try:
                yield interpreter
            finally:
                stdin.close()
                assert interpreter.has_ended_within(SECONDS_TO_END)


def install():
    template = Template()
    really_started = system.started

    def started(argv, **options):
        if INTERPRETER_MODULE not in argv:
            return really_started(argv, **options)
        arguments = argv[argv.index(INTERPRETER_MODULE) + 1 :]
        return template.fork(arguments, options["cwd"], options["env"], options["stdout"])

    system.started = started


def serve():
    from pytest_maremark.plugin.worker.serving import PRELOADED

    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # The system then reaps the forks.
    connection = socket.socket(fileno=os.dup(0))
    while True:
        request, descriptors, _, _ = socket.recv_fds(connection, MOST_REQUEST_BYTES, 3)
        if not request:
            return
        arguments, folder, environment = json.loads(request)
        _, *preloads = arguments
        for name in (*preloads, *PRELOADED):
            importlib.import_module(name)
        gc.freeze()
        if os.fork() == 0:
            connection.close()
            become_an_interpreter(arguments, folder, environment, *descriptors)
        for descriptor in descriptors:
            os.close(descriptor)


def become_an_interpreter(arguments, folder, environment, stdin, log, lifeline):
    try:
        os.setsid()
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        os.set_inheritable(lifeline, False)
        os.dup2(stdin, 0)
        os.dup2(log, 1)
        os.dup2(log, 2)
        os.close(stdin)
        os.close(log)
        os.chdir(folder)
        os.environ.clear()
        os.environ.update(environment)
        importlib.import_module(INTERPRETER_MODULE).main(*arguments)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


if __name__ == "__main__":
    gc.disable()
    serve()
