"""Every call that differs between operating systems, each with portable behaviour elsewhere."""

import _thread
import contextlib
import functools
import io
import os
import platform
import signal
import socket
import struct
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any, NoReturn

PACKAGE_FOLDER = os.path.dirname(os.path.dirname(__file__)) + os.sep
"""The path of each file of this plugin begins so."""
LINUX = sys.platform == "linux"
CAN_FORK = LINUX  # macOS has fork, but its system libraries do not survive it
TEARDOWN_S = 8
"""How long a process of ours that is told to stop may take to tear its fixtures down."""
_IN_OPEN = 0x20
_INTERRUPTS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]

if sys.platform == "win32":
    import msvcrt
else:
    import fcntl
    import resource


class Clocks:
    """Class attributes, because freezegun replaces clocks that a module holds by name."""

    wall_ns = time.perf_counter_ns
    thread_ns = time.thread_time_ns
    process_ns = time.process_time_ns


def seconds() -> float:
    return Clocks.wall_ns() / 1e9


def cpu_model() -> str:
    """The processor's name without its frequency, which changes from one boot to the next."""
    if LINUX:
        with contextlib.suppress(OSError):
            for line in Path("/proc/cpuinfo").read_text(encoding="utf-8").splitlines():
                if line.startswith("model name"):
                    return line.partition(":")[2].partition("@")[0].strip()
    return platform.processor() or platform.machine()


def usable_cores() -> list[int]:
    if sys.platform == "linux":
        return sorted(os.sched_getaffinity(0))
    return list(range(os.cpu_count() or 1))


def first_environment() -> dict[str, str] | None:
    """The variables that this process was started with. None where the system does not tell."""
    if not LINUX:
        return None
    entries = os.fsdecode(Path("/proc/self/environ").read_bytes()).split("\0")
    found = {name: value for name, _, value in (one.partition("=") for one in entries) if name}
    return found if "PATH" in found else None  # setproctitle writes over them


@contextlib.contextmanager
def limits_kept() -> Iterator[None]:
    """On the way out, puts back this process's resource limits, as far as it may."""
    if sys.platform == "win32":
        yield
        return
    before = {one: resource.getrlimit(one) for name, one in vars(resource).items() if name.startswith("RLIMIT_")}
    try:
        yield
    finally:
        for limit, values in before.items():
            with contextlib.suppress(ValueError, OSError):  # a hard limit cannot be raised again
                resource.setrlimit(limit, values)


def peak_memory_bytes() -> int:
    with contextlib.suppress(OSError, IndexError):
        return int(Path("/proc/self/status").read_bytes().partition(b"VmHWM:")[2].split()[0]) * 1024
    return 0


def current_core() -> int | None:
    """The core that the scheduler chose for this thread, which is one that had room."""
    if LINUX:
        with contextlib.suppress(OSError):
            return int(Path("/proc/thread-self/stat").read_bytes().rpartition(b")")[2].split()[36])
    return None


@contextlib.contextmanager
def pinned(core: int | None) -> Iterator[None]:
    """Keep the calling thread on one core, where the system allows it."""
    with contextlib.ExitStack() as restore:
        if sys.platform == "linux" and core is not None:
            before = os.sched_getaffinity(0)
            with contextlib.suppress(OSError):
                os.sched_setaffinity(0, {core})
                restore.callback(os.sched_setaffinity, 0, before)
        yield


@functools.cache
def can_see_preemption() -> bool:
    """Whether the thread's CPU clock is fine enough to tell running from waiting for a core."""
    if not LINUX:
        return False
    readings = [Clocks.thread_ns() for _ in range(20)]
    return len(set(readings)) == len(readings)


def times_blocked() -> int:
    """How often this thread has given up its core of its own accord."""
    if sys.platform == "linux":
        return resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw
    return 0


class WaitsForACore:
    """Tells how long the thread that made it has been ready to run while others had the cores. Linux only."""

    def __init__(self) -> None:
        self._read: Callable[[], bytes] = lambda: b"0 0"
        if sys.platform == "linux":
            import posix  # a test may have replaced parts of `os`

            with contextlib.suppress(OSError):
                file = posix.open("/proc/thread-self/schedstat", posix.O_RDONLY | posix.O_CLOEXEC)
                self._read = functools.partial(posix.pread, file, 100, 0)

    def total_ns(self) -> int:
        try:
            return int(self._read().split()[1])
        except (OSError, IndexError, ValueError):  # a test has closed the file
            return 0


def waits_of_other_threads() -> dict[str, int]:
    """Returns for each of them the nanoseconds in which it was ready to run while others had the cores. Linux only."""
    waits = {}
    if sys.platform == "linux":
        import posix  # a test may have replaced parts of `os`

        with contextlib.suppress(OSError):  # a thread has just ended
            for thread in set(posix.listdir("/proc/self/task")) - {str(_thread.get_native_id())}:
                with io.FileIO(f"/proc/self/task/{thread}/schedstat") as file:
                    waits[thread] = int(file.readall().split()[1])
    return waits


def reads_and_writes(*, counts_reads: bool = True) -> int:
    """How many such system calls this thread has made."""
    with contextlib.suppress(OSError):
        fields = Path("/proc/thread-self/io").read_bytes().split()
        return int(fields[5]) * counts_reads + int(fields[7])
    return time.perf_counter_ns()  # not known, so never the same twice


_helper_clocks: list[int] = []


def notice_helpers() -> None:
    """From now on, `helper_cpu_ns` also counts the processes that now live below this one."""
    _helper_clocks[:] = [(~pid << 3) | 2 for pid in descendants()]  # as clock_getcpuclockid makes them


def helper_cpu_ns() -> int:
    """CPU time used so far by this process's other threads, and by its children."""
    total = Clocks.process_ns() - Clocks.thread_ns()
    if sys.platform != "win32":
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        total += int((usage.ru_utime + usage.ru_stime) * 1e9)
        for clock in _helper_clocks:
            with contextlib.suppress(OSError):
                total += time.clock_gettime_ns(clock)
    return total


def try_lock(file: IO[bytes]) -> bool:
    """Take a lock that the system releases when this process ends, however it ends."""
    try:
        if sys.platform == "win32":
            msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
        else:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        return False
    return True


def kill_group(leader: int) -> None:
    """End a process that was started in a session of its own, and all that it started."""
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(leader)], capture_output=True, check=False)
    else:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(leader, signal.SIGKILL)


@contextlib.contextmanager
def started(argv: Sequence[str], **options: Any) -> Iterator["subprocess.Popen[bytes]"]:
    """A program in a session of its own. On the way out it is gone, with all that it started.

    One that reads from us has a moment to end by itself, once its input is closed.
    """
    process = subprocess.Popen(argv, start_new_session=True, **{"stdin": subprocess.DEVNULL, **options})
    try:
        yield process
    finally:
        try:
            if process.stdin:
                with contextlib.suppress(OSError):
                    process.stdin.close()
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(TEARDOWN_S + 2)
        finally:
            kill_group(process.pid)
            process.wait()


@contextlib.contextmanager
def signals_as_interrupts() -> Iterator[None]:
    """The first signal unwinds the run. Later ones are ignored, so that the cleaning up is finished."""
    heard = _INTERRUPTS if threading.current_thread() is threading.main_thread() else []
    before = {name: signal.getsignal(name) for name in heard if signal.getsignal(name) != signal.SIG_IGN}

    def interrupt(number: int, frame: object) -> None:
        for name in before:
            signal.signal(name, signal.SIG_IGN)
        raise KeyboardInterrupt

    for name in before:
        signal.signal(name, interrupt)
    try:
        yield
    finally:
        for name, handler in before.items():
            signal.signal(name, handler)


def _prctl(option: int, value: int) -> None:
    if LINUX:
        import ctypes

        ctypes.CDLL(None).prctl(option, value, 0, 0, 0)


def end_with(parent: int) -> None:
    """Be killed when the parent process is."""
    if sys.platform == "linux":
        set_parent_death_signal = 1
        _prctl(set_parent_death_signal, signal.SIGKILL)
        if os.getppid() != parent:
            os._exit(1)


# A signal of our own, since a job that a shell starts in the background ignores SIGINT.
STOP_SIGNAL = signal.SIGRTMAX - 1 if sys.platform == "linux" else signal.SIGINT


def accept_stop_signal() -> Callable[[], None]:
    """From now on, `ask_to_stop` does to this process what Ctrl-C does. Returns a function that undoes that."""
    if not LINUX or threading.current_thread() is not threading.main_thread():
        return lambda: None
    before = signal.signal(STOP_SIGNAL, signal.default_int_handler)

    def undo() -> None:
        signal.signal(STOP_SIGNAL, before)

    return undo


def ask_to_stop(pid: int) -> None:
    with contextlib.suppress(OSError):
        os.kill(pid, STOP_SIGNAL)


@contextlib.contextmanager
def signals_passed_to(pid: int) -> Iterator[list[int]]:
    """Each signal reaches that child exactly once, as a second would cut its teardown short. Yields those that came.

    The child is in our process group, so a signal for the whole group must not be passed on. A bystander in the group
    tells the two apart, by dying.
    """
    heard: list[int] = []
    if sys.platform == "win32" or threading.current_thread() is not threading.main_thread():
        yield heard
        return

    def bystander() -> "subprocess.Popen[bytes]":
        return subprocess.Popen(["/bin/sh", "-c", "read line"], stdin=subprocess.PIPE)

    def pass_on(number: int, frame: object) -> None:
        heard.append(number)
        time.sleep(0.1)
        if bystanders[-1].poll() is None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)
        else:
            bystanders.append(bystander())

    bystanders = [bystander()]
    names = [name for name in _INTERRUPTS if signal.getsignal(name) != signal.SIG_IGN]
    before = {name: signal.signal(name, pass_on) for name in names}
    try:
        yield heard
    finally:
        for name, handler in before.items():
            signal.signal(name, handler)
        for process in bystanders:
            process.communicate()


def threads() -> int:
    """How many this process has, with those of compiled code. Returns 0 where the system does not tell."""
    return len(os.listdir("/proc/self/task")) if LINUX else 0


def connections() -> int:
    """How many of this process's sockets are connected. Linux only."""
    count = 0
    for name in os.listdir("/proc/self/fd"):
        with contextlib.suppress(OSError):
            if os.readlink(f"/proc/self/fd/{name}").startswith("socket:"):
                with socket.socket(fileno=os.dup(int(name))) as duplicate:
                    duplicate.getpeername()
                    count += 1
    return count


def open_connections() -> list[tuple[Any, Any]]:
    """Both addresses of each socket whose peer has one. Empty where the system does not tell."""
    import _socket  # a test may have forbidden `socket`

    found = []
    for name in os.listdir("/proc/self/fd") if LINUX else ():
        with contextlib.suppress(OSError):
            if os.readlink(f"/proc/self/fd/{name}").startswith("socket:"):
                with contextlib.closing(_socket.socket(fileno=os.dup(int(name)))) as duplicate:
                    found.append((duplicate.getsockname(), duplicate.getpeername()))
    return [(own, peer) for own, peer in found if peer]


def end_as(code: int) -> NoReturn:
    """With this exit code, or by this signal where it is negative."""
    if code < 0:
        with contextlib.suppress(OSError):
            signal.signal(-code, signal.SIG_DFL)
        os.kill(os.getpid(), -code)
    os._exit(code)


def adopt_orphans() -> None:
    """Become the parent of descendants whose own parent dies, so that `kill_descendants` finds them."""
    set_child_subreaper = 36
    _prctl(set_child_subreaper, 1)


def kill_with_descendants(pid: int) -> None:
    for victim in (pid, *descendants(pid)):
        with contextlib.suppress(OSError):
            os.kill(victim, getattr(signal, "SIGKILL", signal.SIGTERM))


def kill_descendants() -> None:
    """End and reap everything below this process, also what left its process group."""
    while found := descendants():
        for pid in found:
            with contextlib.suppress(ProcessLookupError, ChildProcessError):
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)


def descendants(of: int | None = None) -> list[int]:
    """Of this process, or of one below it. Children first. Empty where the system does not tell."""
    if sys.platform != "linux":
        return []
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return []
    children: dict[int, list[int]] = {}
    for name in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError, IndexError):
            parent = int(Path("/proc", name, "stat").read_bytes().rpartition(b")")[2].split()[1])
            children.setdefault(parent, []).append(int(name))
    found = [of or os.getpid()]
    for pid in found:
        found += children.get(pid, [])
    return found[1:]


def replace_process(argv: list[str], environment: Mapping[str, str]) -> NoReturn:
    sys.stdout.flush()
    sys.stderr.flush()
    if sys.platform == "win32":  # exec would return to the shell at once, with no exit code
        os._exit(subprocess.call(argv, env=environment))
    os.execve(argv[0], argv, environment)


def describe_exit(code: int) -> str:
    if code < 0 and -code in set(signal.Signals):
        return signal.Signals(-code).name
    return f"exit code {code}"


class FileOpens:
    """Tells which of these files any process has opened, through Linux's inotify. Elsewhere it tells nothing."""

    def __init__(self, files: Iterable[str]) -> None:
        self.is_working = LINUX
        self._by_watch: dict[int, list[str]] = {}
        self._unwatched: list[str] = []
        if LINUX and (present := list(filter(os.path.isfile, files))):
            import ctypes

            library = ctypes.CDLL(None)
            self._queue = library.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
            for file in present:
                watch = library.inotify_add_watch(self._queue, os.fsencode(file), _IN_OPEN)
                (self._by_watch.setdefault(watch, []) if watch >= 0 else self._unwatched).append(file)

    def take(self) -> list[str]:
        """Returns those that were opened since this was last asked. One that cannot be watched always counts."""
        opened = set()
        with contextlib.suppress(BlockingIOError):
            while self._by_watch:
                opened |= {watch for watch, *_ in struct.iter_unpack("iIII", os.read(self._queue, 2**16))}
        has_overflowed = -1 in opened
        watched = (files for watch, files in self._by_watch.items() if has_overflowed or watch in opened)
        return [*self._unwatched, *(file for files in watched for file in files)]
