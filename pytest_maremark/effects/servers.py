"""Tells the supervisor whether an address leads to a server that the confined run has started itself.

The supervisor reports each socket that the run binds or listens on, and its inode is remembered. When the run connects
to a port, the tables in /proc/net tell which inodes listen there. The run may go on if all of them are its own.

An address is the bytes of a C `struct sockaddr`. A socket is given by its link in /proc/PID/fd.

A *confined* run may connect only to its own servers and to the gate. The *supervisor* allows or fails each of its calls
(see `supervisor.py`), and a *refusal* is the `Note` that it logs for a forbidden one.
"""

import errno
import os
import socket
import struct

from .boundary import Boundary, is_loopback
from .notes import Note

# These say where the parts of an address lie.
_FAMILY = struct.Struct("H")
_PORT = struct.Struct("!2xH")
_HOST_BYTES = {socket.AF_INET: slice(4, 8), socket.AF_INET6: slice(8, 24)}

_DNS_PORT = 53
"""A name server on this machine asks other machines, so it counts as one of them."""
_NAME_SERVICES = ("/run/nscd/", "/var/run/nscd/", "/run/systemd/userdb/", "/var/lib/sss/")
"""The C library asks these about users and hosts, and reads the files in /etc if they do not answer."""
_STATE_LISTENING = "0A"
"""/proc/net/tcp shows this state for a socket that listens."""


class Servers:
    """Knows the servers of one confined run.

    Each `refusal_of` method returns the note of a refusal, or None if the call may go on. It raises an OSError if the
    call is to fail as though nobody were listening, which is no refusal.
    """

    def __init__(self, boundary: Boundary, gate_ports: tuple[int, ...]) -> None:
        self._boundary = boundary
        self._inodes: set[str] = set()
        self._unix_addresses: set[bytes] = set()
        self._allowed_ports = {("tcp", port) for port in gate_ports}
        """Each is a protocol and a port, which belongs to the gate or has been found to belong to the run."""

    def add(self, socket_link: str, address: bytes) -> None:
        """Remembers a socket that the run is about to bind, or to listen on."""
        self._inodes.add(str(os.stat(socket_link).st_ino))
        if _family_of(address) == socket.AF_UNIX:
            self._unix_addresses.add(address)

    def refusal_of_a_path(self, path: str) -> Note | None:
        """Judges a connection to the Unix socket whose file has this real path."""
        if self._boundary.contains(path):
            return None
        if path.startswith(_NAME_SERVICES) or not os.path.exists(path):
            raise OSError(errno.ENOENT, os.strerror(errno.ENOENT))
        return Note("server", path, was_refused=True)

    def refusal_of_an_address(self, address: bytes, socket_link: str) -> Note | None:
        """Judges a connection or a message from the socket to an address that names no file."""
        family = _family_of(address)
        if family in (socket.AF_UNSPEC, socket.AF_NETLINK):  # The first ends a connection. The second asks the kernel.
            return None
        if family == socket.AF_UNIX:  # The name is an abstract one.
            return None if address in self._unix_addresses else Note("server", was_refused=True)
        if family not in _HOST_BYTES:
            return Note("machine", was_refused=True)
        (port,) = _PORT.unpack_from(address)
        packed_host = address[_HOST_BYTES[socket.AddressFamily(family)]]
        host = socket.inet_ntop(family, packed_host)
        if port == _DNS_PORT or not _is_this_machine(family, host):
            return Note("machine", was_refused=True)
        return self._refusal_of_a_port(_protocol_of(socket_link), port)

    def _refusal_of_a_port(self, protocol: str, port: int) -> Note | None:
        """Judges a connection or a message to a port of this machine."""
        if (protocol, port) in self._allowed_ports:
            return None
        listeners = _inodes_listening_on(protocol, port)
        if not listeners.issubset(self._inodes):
            return Note("server", str(port), was_refused=True)
        if listeners:
            self._allowed_ports.add((protocol, port))
        elif protocol == "tcp":
            # Nobody listens, and a test may just be waiting for its own server, so nothing is noted. The call must
            # still not go on: a rule of the firewall may lead it to a container.
            raise OSError(errno.ECONNREFUSED, os.strerror(errno.ECONNREFUSED))
        return None


def path_in(address: bytes) -> str:
    """Returns the path in the address of a Unix socket, or an empty string for an address that names no file."""
    if _family_of(address) != socket.AF_UNIX:
        return ""
    path, _, _ = address[_FAMILY.size :].partition(b"\0")
    return os.fsdecode(path)


def _family_of(address: bytes) -> int:
    if len(address) < _FAMILY.size:
        return socket.AF_UNSPEC
    (family,) = _FAMILY.unpack_from(address)
    return int(family)


def _protocol_of(socket_link: str) -> str:
    """Returns "udp" or "tcp", as the tables in /proc/net are named."""
    protocol_name = os.getxattr(socket_link, "system.sockprotoname")
    return "udp" if protocol_name.startswith(b"UDP") else "tcp"


def _is_this_machine(family: int, host: str) -> bool:
    """Returns whether the host is an address of this machine. Only such an address can be bound."""
    if is_loopback(host):
        return True
    with socket.socket(family) as probe:
        try:
            probe.bind((host, 0))
        except OSError:
            return False
    return True


def _inodes_listening_on(protocol: str, port: int) -> set[str]:
    """Returns the inodes of the sockets that listen on the port, over IPv4 or IPv6."""
    inodes = set()
    for table in (f"/proc/net/{protocol}", f"/proc/net/{protocol}6"):
        if not os.path.exists(table):
            continue
        with open(table, encoding="ascii") as rows:
            for row in rows:
                _slot, local_address, _peer, state, _queues, _timer, _retries, _uid, _timeout, inode, *_ = row.split()
                is_listening = protocol == "udp" or state == _STATE_LISTENING
                if is_listening and local_address.endswith(f":{port:04X}"):
                    inodes.add(inode)
    return inodes
