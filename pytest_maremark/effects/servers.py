"""For the supervisor: whether an address leads to a server that the confined run has started itself."""

import errno
import os
import socket
import struct

from .boundary import DNS_PORT, Boundary, is_loopback
from .notes import Note

_FAMILY = struct.Struct("H")
_PORT = struct.Struct("!2xH")
_HOST_IN = {socket.AF_INET: slice(4, 8), socket.AF_INET6: slice(8, 24)}
_LISTENING = "0A"
_NAME_SERVICES = ("/run/nscd/", "/var/run/nscd/", "/run/systemd/userdb/", "/var/lib/sss/")
"""The C library asks these about users and hosts, and reads the files in /etc if they do not answer."""


class Servers:
    def __init__(self, boundary: Boundary, gate_ports: tuple[int, ...]) -> None:
        self._boundary = boundary
        self._inodes: set[str] = set()
        self._abstract_names: set[bytes] = set()
        self._own_ports = {("tcp", port) for port in gate_ports}

    @staticmethod
    def path_in(address: bytes) -> str:
        """Returns nothing for an address that is no file's."""
        if _family_of(address) != socket.AF_UNIX:
            return ""
        return os.fsdecode(address[_FAMILY.size :].partition(b"\0")[0])

    def add(self, handle: str, address: bytes) -> None:
        """Notes a socket that the run is about to bind, or to listen on."""
        self._inodes.add(str(os.stat(handle).st_ino))
        if _family_of(address) == socket.AF_UNIX:
            self._abstract_names.add(address)

    def refusal_of_a_path(self, path: str) -> Note | None:
        if self._boundary.holds(path):
            return None
        if path.startswith(_NAME_SERVICES) or not os.path.exists(path):
            raise OSError(errno.ENOENT, os.strerror(errno.ENOENT))
        return Note("server", path, was_refused=True)

    def refusal_of(self, address: bytes, handle: str) -> Note | None:
        family = _family_of(address)
        if family in (socket.AF_UNSPEC, socket.AF_NETLINK):  # to end a connection, and to ask the kernel
            return None
        if family == socket.AF_UNIX:
            return None if address in self._abstract_names else Note("server", was_refused=True)
        if family not in _HOST_IN:
            return Note("machine", was_refused=True)
        (port,) = _PORT.unpack_from(address)
        host = socket.inet_ntop(family, address[_HOST_IN[socket.AddressFamily(family)]])
        if port == DNS_PORT or not _is_this_machine(family, host):
            return Note("machine", was_refused=True)
        protocol = "udp" if os.getxattr(handle, "system.sockprotoname").startswith(b"UDP") else "tcp"
        return self._refusal_of_a_port(protocol, port)

    def _refusal_of_a_port(self, protocol: str, port: int) -> Note | None:
        if (protocol, port) in self._own_ports:
            return None
        listeners = _listeners_on(protocol, port)
        if not listeners <= self._inodes:
            return Note("server", str(port), was_refused=True)
        if listeners:
            self._own_ports.add((protocol, port))
        elif protocol == "tcp":
            # A test may be waiting for its own server. The call must still not go on: a rule of the firewall may
            # lead it to a container.
            raise OSError(errno.ECONNREFUSED, os.strerror(errno.ECONNREFUSED))
        return None


def _family_of(address: bytes) -> int:
    return int(_FAMILY.unpack_from(address)[0]) if len(address) >= _FAMILY.size else socket.AF_UNSPEC


def _is_this_machine(family: int, host: str) -> bool:
    """Only an address of this machine can be bound."""
    if is_loopback(host):
        return True
    with socket.socket(family) as probe:
        try:
            probe.bind((host, 0))
        except OSError:
            return False
    return True


def _listeners_on(protocol: str, port: int) -> set[str]:
    """Returns their inodes."""
    inodes = set()
    for table in filter(os.path.exists, (f"/proc/net/{protocol}", f"/proc/net/{protocol}6")):
        with open(table, encoding="ascii") as file:
            for row in file:
                _, local, _, state, _, _, _, _, _, inode, *_ = row.split()
                if local.endswith(f":{port:04X}") and (protocol == "udp" or state == _LISTENING):
                    inodes.add(inode)
    return inodes
