"""This process itself: the environment that it began with, its resource limits, and the ways in which it ends."""

import contextlib
import os
import signal
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NoReturn

from .platforms import LINUX
from .processes import started_beside_us
from .signals import signals_passed_to

if sys.platform != "win32":
    import resource


class _Real:
    """pyfakefs and mocks replace what a module holds by name, and leave a class's attributes alone."""

    list_folder = staticmethod(os.listdir)


def first_environment() -> dict[str, str] | None:
    """Returns the environment variables that this process was started with, or None where the system does not tell."""
    if sys.platform == "win32":
        import nt

        return dict(nt.environ)  # There, `os.environ` works on a copy of this.
    if not LINUX:
        return None
    entries = os.fsdecode(Path("/proc/self/environ").read_bytes()).split("\0")
    variables = {}
    for entry in entries:
        name, _, value = entry.partition("=")
        if name:
            variables[name] = value
    if "PATH" not in variables:  # setproctitle writes over the memory that holds them.
        return None
    return variables


def count_descriptors() -> int:
    """Returns how many file descriptors this process has open, or 0 where the system does not tell."""
    with contextlib.suppress(OSError):
        return len(_Real.list_folder("/proc/self/fd" if LINUX else "/dev/fd"))
    return 0


@contextlib.contextmanager
def limits_kept() -> Iterator[None]:
    """Puts this process's resource limits back after the block, as far as it is allowed to."""
    if sys.platform == "win32":
        yield
        return
    resources = [number for name, number in vars(resource).items() if name.startswith("RLIMIT_")]
    limits_before = {number: resource.getrlimit(number) for number in resources}
    try:
        yield
    finally:
        for number, soft_and_hard in limits_before.items():
            with contextlib.suppress(ValueError, OSError):  # A hard limit cannot be raised again.
                resource.setrlimit(number, soft_and_hard)


def end_as(code: int) -> NoReturn:
    """Ends this process at once with this exit code. A negative code stands for a signal, by which it then dies."""
    if code < 0:
        signal_number = -code
        with contextlib.suppress(OSError):  # The handler of SIGKILL cannot be set.
            signal.signal(signal_number, signal.SIG_DFL)
        os.kill(os.getpid(), signal_number)
    os._exit(code)


def replace_process(argv: list[str], environment: Mapping[str, str]) -> NoReturn:
    """Runs another program in place of this one, so that whoever started this one gets that program's exit code."""
    sys.stdout.flush()
    sys.stderr.flush()
    if sys.platform == "win32":  # There, `exec` would return to the shell at once, with no exit code.
        with started_beside_us(argv, env=environment) as process, signals_passed_to(process.pid):
            process.wait()
        os._exit(process.returncode)
    os.execve(argv[0], argv, environment)
