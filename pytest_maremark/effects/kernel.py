"""Having Linux confine this process, and all that it starts.

Landlock keeps it from writing outside its own folders. Landlock knows ports but not hosts, and tells nobody what it
has refused. So a seccomp filter also has each call that could have an effect wait for the controller's supervisor.
"""

import ctypes
import errno
import os
import queue
import socket
import struct
import threading
from collections.abc import Iterator, Sequence

from . import calls, seccomp
from .boundary import DEVICES, SHARED_MEMORY
from .permits import Permit
from .seccomp import ASK, ERROR, Rule

# Landlock's calls have these numbers on every processor.
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_FOR_THE_VERSION, _PATH_BENEATH = 1, 1
_LEAST_VERSION = 3
"""Earlier ones cannot refuse the truncation of a file."""
_WRITE_FILE, _TRUNCATE = 1 << 1, 1 << 14
_MAKE_MOVE_OR_REMOVE = (1 << 14) - (1 << 4)
_EVERY_CHANGE = _WRITE_FILE | _TRUNCATE | _MAKE_MOVE_OR_REMOVE
_SET_NO_NEW_PRIVILEGES = 38


def restrict_writes(own_folders: Sequence[str]) -> bool:
    """Returns False where there is no Landlock."""
    libc = ctypes.CDLL(None)
    if libc.syscall(_CREATE_RULESET, None, 0, _ASK_FOR_THE_VERSION) < _LEAST_VERSION:
        return False
    handled = struct.pack("Q", _EVERY_CHANGE)
    ruleset = libc.syscall(_CREATE_RULESET, handled, len(handled), 0)
    for path in filter(os.path.exists, (*own_folders, *DEVICES, SHARED_MEMORY)):
        allowed = _EVERY_CHANGE if os.path.isdir(path) else _WRITE_FILE | _TRUNCATE
        handle = os.open(path, os.O_PATH)
        libc.syscall(_ADD_RULE, ruleset, _PATH_BENEATH, struct.pack("=Qi", allowed, handle), 0)
        os.close(handle)
    libc.prctl(_SET_NO_NEW_PRIVILEGES, 1, 0, 0, 0)
    is_restricted: bool = libc.syscall(_RESTRICT_SELF, ruleset, 0) == 0
    os.close(ruleset)
    return is_restricted


def submit_to_the_supervisor(permit: Permit, *, asks_about_writes: bool) -> bool:
    """Returns False where the system refuses, as it does inside a container that has a supervisor of its own."""
    listeners: queue.SimpleQueue[int | None] = queue.SimpleQueue()
    with socket.socket(socket.AF_UNIX) as line:
        line.connect(f"\0{permit.supervisor}")

        def hand_over() -> None:
            if (listener := listeners.get()) is not None:
                socket.send_fds(line, [b"."], [listener])
                os.close(listener)

        # The sending would itself wait for the supervisor, so it is left to a thread that the filter does not hold.
        messenger = threading.Thread(target=hand_over)
        messenger.start()
        listener = None
        try:
            context = seccomp.build(seccomp.ALLOW, _rules(asks_about_writes=asks_about_writes))
            seccomp.load(context)
            listener = seccomp.library().seccomp_notify_fd(context)
        except OSError:
            return False
        finally:
            listeners.put(listener)
            messenger.join()
    return True


def _rules(*, asks_about_writes: bool) -> Iterator[Rule]:
    for call in calls.CANNOT_BE_READ:
        yield Rule(call, ERROR | errno.ENOSYS)
    for call in calls.SUPERVISED:
        if call in calls.CHANGES_A_FILE and not asks_about_writes:
            continue
        if call in calls.FLAGS_OF_AN_OPEN:
            for flag in (os.O_WRONLY, os.O_RDWR, os.O_CREAT, os.O_TRUNC):
                yield Rule(call, ASK, seccomp.has_bits(calls.FLAGS_OF_AN_OPEN[call], flag, flag))
        elif call == "sendto":
            yield Rule(call, ASK, seccomp.is_not_zero(calls.PLACE_OF_THE_ADDRESS_IN_SENDTO))
        else:
            yield Rule(call, ASK)
