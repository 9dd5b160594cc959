"""The controller's thread that answers for a confined run on Linux.

The run connects to the supervisor's socket once, and hands in the *listener* of its seccomp filter (`kernel.py`). From
then on the filter stops each call that could have an effect, whichever library or child process makes it, and reports
it on the listener. The supervisor reads the call's arguments from the process. It then either lets the call go on, or
fails it and adds a note to the run's log.

This guards against mistakes. A program that meant to get out could change an argument after it has been read.

A *confined* run may write, connect to and signal only what belongs to it, as its *permit* says (see `permits.py`).
"""

import contextlib
import errno
import fcntl
import os
import platform
import re
import secrets
import select
import socket
import struct
import threading
from collections.abc import Iterator

from . import seccomp, system_calls
from .boundary import Boundary, Change, change_of_open, is_bytecode, unavoidable_error
from .notes import Log, Note
from .permits import Permit
from .servers import Servers, path_in
from .stopped_calls import StoppedCall
from .system_calls import PathArgument

# These numbers and layouts are those of <linux/seccomp.h>.
_SECCOMP_IOCTL_NOTIF_RECV = 0xC0502100
_SECCOMP_IOCTL_NOTIF_SEND = 0xC0182101
_SECCOMP_USER_NOTIF_FLAG_CONTINUE = 1
_REQUEST = struct.Struct("=QIIiIQ6Q")
"""A `struct seccomp_notif` describes a stopped call."""
_RESPONSE = struct.Struct("=QqiI")
"""A `struct seccomp_notif_resp` holds the request's id, the call's result, its negated error, and flags."""
_CREDENTIALS = struct.Struct("3i")
"""A `struct ucred` holds the ids of a process, its user and its group."""

_LEAST_KERNEL = (5, 5)
"""Earlier kernels cannot let a stopped call go on."""
_SOCKET_NAME_BYTES = 16
"""The name of a supervisor's socket has this many random bytes, so that no two runs on a machine get the same."""
_MOST_ANCESTORS = 100
"""The search for a process's ancestors takes at most this many steps, so that it ends whatever /proc says."""
_ORDINARY_ERRORS = (errno.EEXIST, errno.ENOENT, errno.ECONNREFUSED)
"""A call could have failed with one of these errors without any supervisor, so they count as no refusal."""

# `kill` gives these targets special meanings. Any other negative number names a group by its leader.
_THE_CALLERS_GROUP = 0
_EVERY_PROCESS = -1


def is_available() -> bool:
    """Returns whether the kernel and libseccomp are new enough for a supervisor."""
    major_and_minor = re.findall(r"\d+", platform.release())[:2]
    release = tuple(int(number) for number in major_and_minor)
    return release >= _LEAST_KERNEL and not seccomp.why_there_is_none(seccomp.LEVEL_WITH_A_SUPERVISOR)


@contextlib.contextmanager
def supervising(permit: Permit) -> Iterator[str]:
    """Supervises one run in a thread, and yields the name of the socket on which the run is to hand in its listener.

    After the `with` block, every call that the run's filter stops fails.
    """
    name = f"maremark-{secrets.token_hex(_SOCKET_NAME_BYTES)}"
    # Closing the sender makes the receiver readable, which wakes the thread wherever it waits.
    stop_receiver, stop_sender = socket.socketpair()
    with stop_receiver, socket.socket(socket.AF_UNIX) as server:
        server.bind(f"\0{name}")
        server.listen()
        thread = threading.Thread(target=_Supervisor(permit).serve, args=(server, stop_receiver), daemon=True)
        thread.start()
        try:
            yield name
        finally:
            stop_sender.close()
            thread.join()


class _Supervisor:
    """Answers for the stopped calls of one run.

    Each `_refusal` method returns the note of a refusal, or None if the call may go on. It raises one of
    `_ORDINARY_ERRORS` if the call is to fail with that error, and without a note.
    """

    def __init__(self, permit: Permit) -> None:
        self._log = Log(permit.log)
        self._boundary = Boundary(permit.own_folders)
        self._servers = Servers(self._boundary, permit.gate_ports)
        self._names_by_number = {seccomp.number_of(name): name for name in system_calls.SUPERVISED}
        self._member_pids: set[int] = set()
        """The processes that are known to belong to the run. A daemon stays a member after its parent has gone."""

    def serve(self, server: socket.socket, stop_receiver: socket.socket) -> None:
        """Waits for the run to connect, and answers for it until it has ended or the controller says stop."""
        if not _wait_until_readable(server.fileno(), stop_receiver):
            return
        for listener in self._receive_listeners(server):
            try:
                while _wait_until_readable(listener, stop_receiver):
                    # These errors mean that the calling process has ended meanwhile.
                    with contextlib.suppress(FileNotFoundError, InterruptedError):
                        self._answer_next_call(listener)
            finally:
                os.close(listener)

    def _receive_listeners(self, server: socket.socket) -> list[int]:
        """Accepts the run's connection. Returns its one listener, or none if the system refused its filter."""
        connection, _ = server.accept()
        with connection:
            credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
            pid, _user, _group = _CREDENTIALS.unpack(credentials)
            self._member_pids.add(pid)
            _message, listeners, _flags, _sender = socket.recv_fds(connection, bufsize=1, maxfds=1)
        return listeners

    def _answer_next_call(self, listener: int) -> None:
        request = bytearray(_REQUEST.size)
        fcntl.ioctl(listener, _SECCOMP_IOCTL_NOTIF_RECV, request)
        request_id, pid, _flags, call_number, _architecture, _instruction, *arguments = _REQUEST.unpack(request)
        self._member_pids.add(pid)
        error = self._error_for(StoppedCall(self._names_by_number[call_number], pid, arguments))
        flags = 0 if error else _SECCOMP_USER_NOTIF_FLAG_CONTINUE
        fcntl.ioctl(listener, _SECCOMP_IOCTL_NOTIF_SEND, _RESPONSE.pack(request_id, 0, -error, flags))

    def _error_for(self, call: StoppedCall) -> int:
        """Returns the number of the error with which the call is to fail, or 0 if it may go on. Logs a refusal."""
        try:
            refusal = self._refusal_of(call)
        except OSError as error:
            if error.errno in _ORDINARY_ERRORS:
                return error.errno
            refusal = Note("native", was_refused=True)  # The process cannot be looked into.
        if refusal is None:
            return 0
        if not is_bytecode(refusal.target):
            self._log.add(refusal)
        return errno.EACCES

    def _refusal_of(self, call: StoppedCall) -> Note | None:
        if call.name in system_calls.INDEX_OF_THE_SIGNAL:
            return self._refusal_to_signal(call)
        if call.name in system_calls.CHANGES_THE_MACHINE:
            return Note("native", call.name, was_refused=True)
        if call.name in system_calls.CHANGES_A_FILE:
            return self._refusal_to_change_files(call, system_calls.CHANGES_A_FILE[call.name])
        if call.name in system_calls.CHANGES_A_FILES_STATUS:
            return self._refusal_to_change_files(call, system_calls.CHANGES_A_FILES_STATUS[call.name])
        return self._refusal_to_use_an_address(call)

    def _refusal_to_change_files(self, call: StoppedCall, path_arguments: list[PathArgument]) -> Note | None:
        """Returns the refusal of the first path that the call may not change."""
        for argument in path_arguments:
            change = argument.change
            if call.name in system_calls.INDEX_OF_THE_OPEN_FLAGS:
                flags = call.integer(system_calls.INDEX_OF_THE_OPEN_FLAGS[call.name])
                change = change_of_open(flags) or change
            refusal = self._refusal_to_write(call.real_path_of(argument), change)
            if refusal is not None:
                return refusal
        return None

    def _refusal_to_write(self, path: str, change: Change) -> Note | None:
        # A pipe, a socket or a file in memory that the process has open resolves to such a name as /proc/7/fd/pipe:[9].
        if path.startswith(("/proc/", "/memfd:")) and ":" in path:
            return None
        refusal = self._boundary.refusal_to_write(path, change)
        if refusal is None:
            return None
        error = unavoidable_error(path, change)
        if error is not None:
            raise error
        return refusal

    def _refusal_to_use_an_address(self, call: StoppedCall) -> Note | None:
        address = call.socket_address()
        path = path_in(address)
        real_path = ""
        if path:
            real_path = call.resolve(path, follows_a_link=call.name != "bind")
        if call.name in ("bind", "listen"):
            self._servers.add(call.socket_link(), address)
            # Binding a Unix socket to a path makes a file there.
            return self._refusal_to_write(real_path, "create") if path else None
        if path:
            return self._servers.refusal_of_a_path(real_path)
        if address:
            return self._servers.refusal_of_an_address(address, call.socket_link())
        return None  # The socket is connected already.

    def _refusal_to_signal(self, call: StoppedCall) -> Note | None:
        target = call.integer(0)
        signal = call.integer(system_calls.INDEX_OF_THE_SIGNAL[call.name])
        if signal == 0:  # The call only asks whether the process is there.
            return None
        if target == _THE_CALLERS_GROUP:
            return None
        if target != _EVERY_PROCESS and self._is_a_member(abs(target)):
            return None
        return Note("signal", was_refused=True)

    def _is_a_member(self, pid: int) -> bool:
        """Returns whether a process or a thread belongs to the run, or descends from one that does."""
        for _ in range(_MOST_ANCESTORS):
            if pid in self._member_pids or pid <= 1:
                break
            try:
                pid = _parent_of(pid)
            except FileNotFoundError:
                return True  # The process has ended, so the signal reaches nobody.
        return pid in self._member_pids


def _parent_of(pid: int) -> int:
    """Returns the parent of a process, or the process of a thread. Raises FileNotFoundError if it has ended."""
    status = {}
    with open(f"/proc/{pid}/status", encoding="utf-8", errors="replace") as lines:
        for line in lines:
            field, _, value = line.partition(":")
            status[field] = value
    process = int(status["Tgid"])
    is_a_thread = process != pid
    return process if is_a_thread else int(status["PPid"])


def _wait_until_readable(descriptor: int, stop_receiver: socket.socket) -> bool:
    """Returns True as soon as there is something to read, or False once the run or the controller is done."""
    poller = select.poll()
    poller.register(descriptor, select.POLLIN)
    poller.register(stop_receiver, select.POLLIN)
    events = dict(poller.poll())
    if stop_receiver.fileno() in events:
        return False
    return bool(events[descriptor] & select.POLLIN)
