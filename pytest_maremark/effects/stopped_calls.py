"""Reads the arguments of a system call that a confined run's filter has stopped.

The kernel tells the supervisor only the six registers of the call. Paths and addresses lie in the memory of the waiting
process, and mean what they mean there, so they are read and resolved through its folder in /proc.

A *confined* run has a seccomp filter, which holds each call that could have an effect until the *supervisor*, a thread
of the controller, allows or fails it (see `supervisor.py`).
"""

import os
import re
import struct
from typing import NamedTuple

from . import system_calls
from .system_calls import PathArgument

_AT_FDCWD = -100
"""In place of a folder's descriptor, this stands for the working folder."""
_AT_SYMLINK_NOFOLLOW = 0x100
"""This flag makes a call act on a symbolic link itself."""
_LONGEST_PATH_BYTES = 4096
"""This is Linux's PATH_MAX."""
_LONGEST_ADDRESS_BYTES = 128
"""This is the size of a `struct sockaddr_storage`, which holds an address of any family."""
_MESSAGE_HEADER = struct.Struct("PI")
"""A `struct msghdr` begins with a pointer to the address, and the address's length."""

# These names mean something else in each process, so the supervisor must not resolve them as its own.
_STREAMS = {"/dev/stdin": "fd/0", "/dev/stdout": "fd/1", "/dev/stderr": "fd/2"}
_PREFIX_FOR_ITSELF = re.compile(r"/dev/fd/|/proc/(?P<process>self|thread-self)/")


class StoppedCall(NamedTuple):
    """A system call whose process waits for the supervisor. A method raises OSError if it cannot read the process."""

    name: str
    pid: int
    arguments: list[int]
    """The registers, as unsigned numbers of 64 bits."""

    def integer(self, index: int) -> int:
        """Returns an argument that is a C `int`, which is signed and has only the lower half of its register."""
        lower_half = self.arguments[index] % 2**32
        value: int = struct.unpack("i", struct.pack("I", lower_half))[0]
        return value

    def socket_link(self) -> str:
        """Returns the link in /proc to the socket that is the call's first argument."""
        return f"/proc/{self.pid}/fd/{self.integer(0)}"

    def socket_address(self) -> bytes:
        """Returns the `struct sockaddr` that a call on a socket names, or no bytes if it names none."""
        if self.name == "listen":
            return b""
        if self.name in ("sendmsg", "sendmmsg"):
            header = self._read_memory(self.arguments[1], _MESSAGE_HEADER.size)
            pointer, length = _MESSAGE_HEADER.unpack(header)
        else:
            index = system_calls.INDEX_OF_THE_ADDRESS_IN_SENDTO if self.name == "sendto" else 1
            pointer = self.arguments[index]
            length = self.integer(index + 1)
        if not pointer:
            return b""
        return self._read_memory(pointer, min(length, _LONGEST_ADDRESS_BYTES))

    def real_path_of(self, argument: PathArgument) -> str:
        """Returns the real path of the file that the call changes through this argument."""
        follows_a_link = argument.follows_a_link
        if self.name in system_calls.INDEX_OF_THE_LINK_FLAGS:
            flags = self.integer(system_calls.INDEX_OF_THE_LINK_FLAGS[self.name])
            follows_a_link = not flags & _AT_SYMLINK_NOFOLLOW
        name = "" if argument.path is None else self._read_path(self.arguments[argument.path])
        folder = _AT_FDCWD if argument.folder is None else self.integer(argument.folder)
        return self.resolve(name, folder, follows_a_link=follows_a_link)

    def resolve(self, name: str, folder: int = _AT_FDCWD, *, follows_a_link: bool) -> str:
        """Returns the real path that a name has for the calling process.

        A relative name starts from the descriptor `folder`, and an empty one stands for that descriptor itself.
        """
        name = self._as_seen_from_outside(name)
        start = f"/proc/{self.pid}/cwd" if folder == _AT_FDCWD else f"/proc/{self.pid}/fd/{folder}"
        path = os.path.join(start, name).rstrip("/") or "/"
        parent, last_part = os.path.split(path)
        if follows_a_link or not name or last_part in (".", ".."):
            return os.path.realpath(path)
        return os.path.join(os.path.realpath(parent), last_part)

    def _as_seen_from_outside(self, name: str) -> str:
        """Turns a name such as /dev/stdout or /proc/self/cwd into the one that it has for other processes."""
        if name in _STREAMS:
            return f"/proc/{self.pid}/{_STREAMS[name]}"
        prefix = _PREFIX_FOR_ITSELF.match(name)
        if prefix is None:
            return name
        rest = name[prefix.end() :]
        if prefix["process"]:
            return f"/proc/{self.pid}/{rest}"
        return f"/proc/{self.pid}/fd/{rest}"

    def _read_path(self, pointer: int) -> str:
        """Returns the C string at the pointer, or an empty string for a null pointer."""
        if not pointer:
            return ""
        path, _, _ = self._read_memory(pointer, _LONGEST_PATH_BYTES).partition(b"\0")
        return os.fsdecode(path)

    def _read_memory(self, pointer: int, length: int) -> bytes:
        with open(f"/proc/{self.pid}/mem", "rb", buffering=0) as memory:
            return os.pread(memory.fileno(), length, pointer)
