"""Has Linux confine this process, and all that it starts.

Landlock keeps the process from writing outside its own folders. But Landlock knows ports and not hosts, and it tells
nobody what it has refused. So a seccomp filter also stops each call that could have an effect, until the supervisor in
the controller has answered for it.

The *permit* names the run's own folders and the supervisor's socket (see `permits.py`). The *supervisor* is a thread
that allows or fails each stopped call (see `supervisor.py`).
"""

import ctypes
import errno
import os
import queue
import socket
import struct
import threading
from collections.abc import Iterator, Sequence

from . import seccomp, system_calls
from .boundary import DEVICES, SHARED_MEMORY
from .permits import Permit
from .seccomp import ASK, ERROR, Rule

# Landlock's system calls have these numbers on every processor.
_LANDLOCK_CREATE_RULESET = 444
_LANDLOCK_ADD_RULE = 445
_LANDLOCK_RESTRICT_SELF = 446

_LANDLOCK_CREATE_RULESET_VERSION = 1
"""With this flag, the call makes no ruleset, and returns Landlock's version."""
_LANDLOCK_RULE_PATH_BENEATH = 1
"""A rule of this type grants rights to a file, or to a folder and all below it."""
_LEAST_LANDLOCK_VERSION = 3
"""Earlier versions cannot refuse the truncation of a file."""

# These are bits of Landlock's rights to files.
_WRITE_FILE = 1 << 1
_MAKE_MOVE_OR_REMOVE = (1 << 14) - (1 << 4)  # bits 4 to 13
_TRUNCATE = 1 << 14
_EVERY_CHANGE = _WRITE_FILE | _TRUNCATE | _MAKE_MOVE_OR_REMOVE
_CHANGES_OF_CONTENT = _WRITE_FILE | _TRUNCATE
"""A rule for anything but a folder may not grant the other rights."""

_PR_SET_NO_NEW_PRIVS = 38
"""A process without privileges must set this option of `prctl` before it may restrict itself."""
_OPEN_FLAGS_THAT_WRITE = (os.O_WRONLY, os.O_RDWR, os.O_CREAT, os.O_TRUNC)


def restrict_writes(own_folders: Sequence[str]) -> bool:
    """Has Landlock bar all writes outside these folders, harmless devices and shared memory.

    Returns whether that worked. It does not where the kernel has no Landlock, or too old a one.
    """
    libc = ctypes.CDLL(None)
    version = libc.syscall(_LANDLOCK_CREATE_RULESET, None, 0, _LANDLOCK_CREATE_RULESET_VERSION)
    if version < _LEAST_LANDLOCK_VERSION:
        return False
    restricted_rights = struct.pack("Q", _EVERY_CHANGE)  # struct landlock_ruleset_attr
    ruleset = libc.syscall(_LANDLOCK_CREATE_RULESET, restricted_rights, len(restricted_rights), 0)
    for path in (*own_folders, *DEVICES, SHARED_MEMORY):
        if os.path.exists(path):
            _allow_writes(libc, ruleset, path)
    libc.prctl(_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    is_restricted: bool = libc.syscall(_LANDLOCK_RESTRICT_SELF, ruleset, 0) == 0
    os.close(ruleset)
    return is_restricted


def _allow_writes(libc: ctypes.CDLL, ruleset: int, path: str) -> None:
    """Adds a rule to Landlock's ruleset that allows every change at and below the path."""
    rights = _EVERY_CHANGE if os.path.isdir(path) else _CHANGES_OF_CONTENT
    descriptor = os.open(path, os.O_PATH)
    rule = struct.pack("=Qi", rights, descriptor)  # struct landlock_path_beneath_attr
    libc.syscall(_LANDLOCK_ADD_RULE, ruleset, _LANDLOCK_RULE_PATH_BENEATH, rule, 0)
    os.close(descriptor)


def submit_to_the_supervisor(permit: Permit, *, asks_about_writes: bool) -> bool:
    """Loads the seccomp filter, and sends the supervisor the descriptor on which the filter reports stopped calls.

    Returns False if the system refuses the filter, as it does inside a container that has a supervisor of its own.
    """
    listener_to_send: queue.SimpleQueue[int | None] = queue.SimpleQueue()
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(f"\0{permit.supervisor}")

        def hand_over() -> None:
            descriptor = listener_to_send.get()
            if descriptor is not None:
                socket.send_fds(connection, [b"."], [descriptor])
                os.close(descriptor)

        # The filter would stop the sending too, and wait for a supervisor that cannot answer yet. So the sending is
        # left to a thread that starts before the filter is loaded, and is therefore not subject to it.
        messenger = threading.Thread(target=hand_over)
        messenger.start()
        listener = None
        try:
            context = seccomp.build(seccomp.ALLOW, _filter_rules(asks_about_writes=asks_about_writes))
            seccomp.load(context)
            listener = seccomp.library().seccomp_notify_fd(context)
        except OSError:
            return False
        finally:
            listener_to_send.put(listener)
            messenger.join()
    return True


def _filter_rules(*, asks_about_writes: bool) -> Iterator[Rule]:
    """Yields a rule for each call that the filter does not simply allow."""
    for call in system_calls.CANNOT_BE_READ:
        yield Rule(call, ERROR | errno.ENOSYS)
    for call in system_calls.SUPERVISED:
        if call in system_calls.CHANGES_A_FILE and not asks_about_writes:
            continue
        if call in system_calls.INDEX_OF_THE_OPEN_FLAGS:
            flags_index = system_calls.INDEX_OF_THE_OPEN_FLAGS[call]
            for flag in _OPEN_FLAGS_THAT_WRITE:
                yield Rule(call, ASK, seccomp.has_bits(flags_index, mask=flag, value=flag))
        elif call == "sendto":
            yield Rule(call, ASK, seccomp.is_not_zero(system_calls.INDEX_OF_THE_ADDRESS_IN_SENDTO))
        else:
            yield Rule(call, ASK)
