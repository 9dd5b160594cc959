"""The controller's thread that answers for a confined run on Linux.

The run's filter stops each call that could have an effect, whichever library or child process makes it. The
supervisor reads the call's arguments from the process, and either lets the call go on, or fails it and notes that.

This guards against mistakes. A program that meant to get out could change an argument after it has been read.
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
from typing import NamedTuple

from . import calls, seccomp
from .boundary import Boundary, Change, change_of_open, fails_anyway, is_bytecode
from .notes import Log, Note
from .permits import Permit
from .servers import Servers

_RECEIVE, _ANSWER = 0xC0502100, 0xC0182101
_REQUEST = struct.Struct("=QIIiIQ6Q")
_RESPONSE = struct.Struct("=QqiI")
_GO_ON = 1
_LEAST_KERNEL = (5, 5)
"""Earlier ones cannot let a call go on."""
_WORKING_FOLDER, _DO_NOT_FOLLOW = -100, 0x100
_LONGEST_PATH, _LONGEST_ADDRESS = 4096, 128
_MESSAGE_HEADER = struct.Struct("PI")
"""It begins with the address and its length."""
_MOST_ANCESTORS = 100
_OWN_HANDLE = re.compile(r"/dev/fd/|/proc/(self|thread-self)/")
_STREAMS = {"/dev/stdin": "fd/0", "/dev/stdout": "fd/1", "/dev/stderr": "fd/2"}


def is_available() -> bool:
    release = tuple(map(int, re.findall(r"\d+", platform.release())[:2]))
    return release >= _LEAST_KERNEL and not seccomp.why_there_is_none(seccomp.LEVEL_WITH_A_SUPERVISOR)


@contextlib.contextmanager
def supervising(permit: Permit) -> Iterator[str]:
    """Yields the name of the socket on which the run is to hand in its filter. Afterwards all its calls fail."""
    name = f"maremark-{secrets.token_hex(16)}"
    stop, stopping = socket.socketpair()
    with stop, socket.socket(socket.AF_UNIX) as door:
        door.bind(f"\0{name}")
        door.listen()
        thread = threading.Thread(target=_Supervisor(permit).serve, args=(door, stop), daemon=True)
        thread.start()
        try:
            yield name
        finally:
            stopping.close()
            thread.join()


class _Call(NamedTuple):
    name: str
    pid: int
    arguments: list[int]

    def integer(self, place: int) -> int:
        """An `int` of C has only the lower half of its register."""
        value: int = struct.unpack("i", struct.pack("I", self.arguments[place] % 2**32))[0]
        return value

    def memory(self, address: int, length: int) -> bytes:
        with open(f"/proc/{self.pid}/mem", "rb", buffering=0) as memory:
            return os.pread(memory.fileno(), length, address)


class _Supervisor:
    def __init__(self, permit: Permit) -> None:
        self._log = Log(permit.log)
        self._boundary = Boundary(permit.own_folders)
        self._servers = Servers(self._boundary, permit.gate_ports)
        self._names = {seccomp.number_of(name): name for name in calls.SUPERVISED}
        self._members: set[int] = set()
        """The processes that are known to be the run's. A daemon stays one after its parent has gone."""

    def serve(self, door: socket.socket, stop: socket.socket) -> None:
        if not _is_ready(door.fileno(), stop):
            return
        with door.accept()[0] as line:
            credentials = line.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, struct.calcsize("3i"))
            self._members.add(struct.unpack("3i", credentials)[0])
            listeners = socket.recv_fds(line, 1, 1)[1]
        for listener in listeners:  # there is none if the system refused the filter
            try:
                while _is_ready(listener, stop):
                    with contextlib.suppress(FileNotFoundError, InterruptedError):  # the caller has ended meanwhile
                        self._answer(listener)
            finally:
                os.close(listener)

    def _answer(self, listener: int) -> None:
        request = bytearray(_REQUEST.size)
        fcntl.ioctl(listener, _RECEIVE, request)
        ticket, pid, _, number, _, _, *arguments = _REQUEST.unpack(request)
        self._members.add(pid)
        error = self._error_for(_Call(self._names[number], pid, arguments))
        fcntl.ioctl(listener, _ANSWER, _RESPONSE.pack(ticket, 0, -error, 0 if error else _GO_ON))

    def _error_for(self, call: _Call) -> int:
        """Returns 0 where the call may go on."""
        try:
            refusal = self._refusal_of(call)
        except OSError as error:
            if error.errno in (errno.EEXIST, errno.ENOENT, errno.ECONNREFUSED):  # as the call itself would have failed
                return error.errno
            refusal = Note("native", was_refused=True)  # the process cannot be looked into
        if refusal is None:
            return 0
        if not is_bytecode(refusal.target):
            self._log.add(refusal)
        return errno.EACCES

    def _refusal_of(self, call: _Call) -> Note | None:
        if call.name in calls.SENDS_A_SIGNAL:
            return self._refusal_to_signal(call)
        if call.name in calls.CHANGES_THE_MACHINE:
            return Note("native", call.name, was_refused=True)
        if paths := calls.CHANGES_A_FILE.get(call.name) or calls.CHANGES_A_FILES_STATUS.get(call.name):
            refusals = (self._refusal_to_change(call, path) for path in paths)
            return next(filter(None, refusals), None)
        return self._refusal_of_an_address(call)

    def _refusal_to_change(self, call: _Call, argument: calls.PathArgument) -> Note | None:
        change, follows_a_link = argument.change, argument.follows_a_link
        if call.name in calls.FLAGS_OF_AN_OPEN:
            change = change_of_open(call.integer(calls.FLAGS_OF_AN_OPEN[call.name])) or change
        if call.name in calls.FLAGS_ABOUT_LINKS:
            follows_a_link = not call.integer(calls.FLAGS_ABOUT_LINKS[call.name]) & _DO_NOT_FOLLOW
        address = 0 if argument.path is None else call.arguments[argument.path]
        name = os.fsdecode(call.memory(address, _LONGEST_PATH).partition(b"\0")[0]) if address else ""
        folder = _WORKING_FOLDER if argument.folder is None else call.integer(argument.folder)
        path = _resolved(call.pid, folder, name, follows_a_link=follows_a_link)
        return self._refusal_to_write(path, change)

    def _refusal_to_write(self, path: str, change: Change) -> Note | None:
        if path.startswith(("/proc/", "/memfd:")) and ":" in path:  # a pipe, a socket or memory that it holds
            return None
        refusal = self._boundary.refusal_to_write(path, change)
        if refusal and (error := fails_anyway(path, change)):
            raise error
        return refusal

    def _refusal_of_an_address(self, call: _Call) -> Note | None:
        handle = f"/proc/{call.pid}/fd/{call.integer(0)}"
        address = _address_in(call)
        path = self._servers.path_in(address)
        real_path = path and _resolved(call.pid, _WORKING_FOLDER, path, follows_a_link=call.name != "bind")
        if call.name in ("bind", "listen"):
            self._servers.add(handle, address)
            return self._refusal_to_write(real_path, "create") if path else None
        if path:
            return self._servers.refusal_of_a_path(real_path)
        return self._servers.refusal_of(address, handle) if address else None

    def _refusal_to_signal(self, call: _Call) -> Note | None:
        target = call.integer(0)
        only_asks = call.integer(calls.SENDS_A_SIGNAL[call.name]) == 0
        # 0 is the caller's own group, and any other negative number but -1 names a group by its leader.
        if only_asks or target == 0 or (target != -1 and self._is_a_member(abs(target))):
            return None
        return Note("signal", was_refused=True)

    def _is_a_member(self, pid: int) -> bool:
        for _ in range(_MOST_ANCESTORS):
            if pid in self._members or pid <= 1:
                break
            try:
                with open(f"/proc/{pid}/status", encoding="utf-8", errors="replace") as file:
                    status = dict(line.partition(":")[::2] for line in file)
            except FileNotFoundError:
                return True  # it has ended, so the signal reaches nobody
            process = int(status["Tgid"])
            pid = int(status["PPid"]) if process == pid else process
        return pid in self._members


def _is_ready(handle: int, stop: socket.socket) -> bool:
    """Waits for something to read. Returns False once the run or the controller is done."""
    waiting = select.poll()
    waiting.register(handle, select.POLLIN)
    waiting.register(stop, select.POLLIN)
    ready = dict(waiting.poll())
    return stop.fileno() not in ready and bool(ready[handle] & select.POLLIN)


def _address_in(call: _Call) -> bytes:
    """Returns nothing where the call names none."""
    if call.name == "listen":
        return b""
    if call.name in ("sendmsg", "sendmmsg"):
        address, length = _MESSAGE_HEADER.unpack(call.memory(call.arguments[1], _MESSAGE_HEADER.size))
    else:
        place = calls.PLACE_OF_THE_ADDRESS_IN_SENDTO if call.name == "sendto" else 1
        address, length = call.arguments[place], call.integer(place + 1)
    return call.memory(address, min(length, _LONGEST_ADDRESS)) if address else b""


def _resolved(pid: int, folder: int, name: str, *, follows_a_link: bool) -> str:
    """Returns the real path that this name has for that process."""
    if name in _STREAMS:
        name = f"/proc/{pid}/{_STREAMS[name]}"
    elif own := _OWN_HANDLE.match(name):
        name = f"/proc/{pid}/{'' if own[1] else 'fd/'}{name[own.end() :]}"
    start = f"/proc/{pid}/cwd" if folder == _WORKING_FOLDER else f"/proc/{pid}/fd/{folder}"
    path = os.path.join(start, name).rstrip("/") or "/"
    parent, last = os.path.split(path)
    if follows_a_link or not name or last in (".", ".."):
        return os.path.realpath(path)
    return os.path.join(os.path.realpath(parent), last)
