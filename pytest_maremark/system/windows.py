"""What Windows has in place of process groups and signals: jobs and events.

A *job* holds a process and all that it starts. An *event* is a flag that one process sets and another waits for. Ours
are named after a process's id, so that the id is all that a caller needs, as on other systems.

It is imported only on Windows, and only when it is needed, since it loads `ctypes`.
"""

import contextlib
import ctypes
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from ctypes import wintypes
from typing import Any

if sys.platform != "win32":
    raise ImportError("this module is for Windows")

# These are Windows's own numbers, under the names that they have in C.
_CREATE_SUSPENDED = 0x4
_JOB_OBJECT_TERMINATE = 0x8
_JOB_OBJECT_LIMIT_BREAKAWAY_OK = 0x800
_JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE = 0x2000
_JOB_OBJECT_EXTENDED_LIMIT_INFORMATION = 9
_EVENT_MODIFY_STATE = 0x2
_WT_EXECUTEONLYONCE = 0x8
_INFINITE = wintypes.DWORD(-1)
_THIS_PROCESS = wintypes.HANDLE(-1)

_EXIT_CODE_WHEN_KILLED = 1


class _JobLimits(ctypes.Structure):
    """JOBOBJECT_EXTENDED_LIMIT_INFORMATION. Only its flags are used, so the other fields are merely given room."""

    _fields_ = (
        ("time_limits", ctypes.c_int64 * 2),
        ("flags", wintypes.DWORD),
        ("working_set_limits", ctypes.c_size_t * 2),
        ("process_limit", wintypes.DWORD),
        ("affinity", ctypes.c_size_t),
        ("priorities", wintypes.DWORD * 2),
        ("io_counters", ctypes.c_uint64 * 6),
        ("memory_limits", ctypes.c_size_t * 4),
    )


class _Handle(wintypes.HANDLE):
    """ctypes turns a plain handle into an integer, which it would cut to 32 bits in the next call."""


# A library object of our own, since the one in `ctypes.windll` shares its declarations with the project.
_kernel = ctypes.WinDLL("kernel32")
for _function in (_kernel.CreateJobObjectW, _kernel.OpenJobObjectW, _kernel.CreateEventW, _kernel.OpenEventW):
    _function.restype = _Handle


def _job_name(pid: int) -> str:
    return f"maremark-job-{pid}"


def _event_name(pid: int) -> str:
    return f"maremark-stop-{pid}"


def _new_job(pid: int, process: wintypes.HANDLE) -> _Handle:
    """Puts a process into a new job, all of which is killed when the returned handle closes, as it does if we die."""
    job: _Handle = _kernel.CreateJobObjectW(None, _job_name(pid))
    _set_limits(job, _JOB_OBJECT_LIMIT_BREAKAWAY_OK | _JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE)
    _kernel.AssignProcessToJobObject(job, process)
    return job


def _set_limits(job: _Handle, flags: int) -> None:
    limits = _JobLimits(flags=flags)
    kind = _JOB_OBJECT_EXTENDED_LIMIT_INFORMATION
    _kernel.SetInformationJobObject(job, kind, ctypes.byref(limits), ctypes.sizeof(limits))


@contextlib.contextmanager
def started_in_a_job(argv: Sequence[str], **options: Any) -> Iterator["subprocess.Popen[bytes]"]:
    """Starts a program. It is killed with all that it has started if this process dies during the block."""
    # It must start no child before it is in the job, and a virtual environment's `python.exe` starts one at once.
    options["creationflags"] = options.get("creationflags", 0) | _CREATE_SUSPENDED
    process = subprocess.Popen(argv, **options)
    handle = wintypes.HANDLE(vars(process)["_handle"])
    job = _new_job(process.pid, handle)
    try:
        ctypes.WinDLL("ntdll").NtResumeProcess(handle)
        yield process
        _set_limits(job, _JOB_OBJECT_LIMIT_BREAKAWAY_OK)
    finally:
        _kernel.CloseHandle(job)


def enter_a_job(own_pid: int) -> None:
    """Puts this process into a job of its own, so that all that it starts ends with it."""
    _new_job(own_pid, _THIS_PROCESS)


def kill_job(pid: int) -> None:
    """Kills all processes in the job that was made for this one, if there is such a job."""
    job = _kernel.OpenJobObjectW(_JOB_OBJECT_TERMINATE, False, _job_name(pid))
    if job:
        _kernel.TerminateJobObject(job, _EXIT_CODE_WHEN_KILLED)
        _kernel.CloseHandle(job)


def interrupt_on_request(pid: int) -> Callable[[], None]:
    """Has `request_interrupt(pid)` raise SIGINT in this process. Returns a function that undoes that.

    Windows itself calls the C library's `raise`. So no thread of ours is there for a test to notice, and the signal
    comes even while compiled code holds the interpreter's lock.
    """
    event = _kernel.CreateEventW(None, False, False, _event_name(pid))
    raise_signal = ctypes.CDLL("ucrtbase")["raise"]
    wait = _Handle()
    number = ctypes.c_void_p(signal.SIGINT)
    _kernel.RegisterWaitForSingleObject(ctypes.byref(wait), event, raise_signal, number, _INFINITE, _WT_EXECUTEONLYONCE)

    def undo() -> None:
        _kernel.UnregisterWait(wait)
        _kernel.CloseHandle(event)

    return undo


def request_interrupt(pid: int) -> bool:
    """Returns whether a process was listening under this id."""
    event = _kernel.OpenEventW(_EVENT_MODIFY_STATE, False, _event_name(pid))
    if not event:
        return False
    _kernel.SetEvent(event)
    _kernel.CloseHandle(event)
    return True
