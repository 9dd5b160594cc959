"""Lists the system calls by which a Linux process can have an effect outside itself, and where their arguments are.

`kernel.py` builds a run's filter from these tables, and the supervisor uses them to read a call that the filter has
stopped. An index is the position of an argument in the call's C signature, counted from 0.

The *filter* is a seccomp filter, and the *supervisor* is the controller's thread that allows or fails a stopped call.
"""

from typing import NamedTuple

from .boundary import Change


class PathArgument(NamedTuple):
    """Says where a path stands among the arguments of a system call, and what the call does to it."""

    folder: int | None
    """The index of the descriptor from which a relative path starts. None stands for the working folder."""
    path: int | None
    """The index of the path. None means that the call acts on the descriptor itself."""
    change: Change
    follows_a_link: bool = False
    """If the path ends in a symbolic link, the call changes the link's target and not the link."""


CHANGES_A_FILE: dict[str, list[PathArgument]] = {
    "open": [PathArgument(None, 0, "update", follows_a_link=True)],
    "openat": [PathArgument(0, 1, "update", follows_a_link=True)],
    "creat": [PathArgument(None, 0, "replace", follows_a_link=True)],
    "truncate": [PathArgument(None, 0, "replace", follows_a_link=True)],
    "mkdir": [PathArgument(None, 0, "create")],
    "mknod": [PathArgument(None, 0, "create")],
    "mkdirat": [PathArgument(0, 1, "create")],
    "mknodat": [PathArgument(0, 1, "create")],
    "unlink": [PathArgument(None, 0, "remove")],
    "rmdir": [PathArgument(None, 0, "remove")],
    "unlinkat": [PathArgument(0, 1, "remove")],
    "rename": [PathArgument(None, 0, "remove"), PathArgument(None, 1, "replace")],
    "renameat": [PathArgument(0, 1, "remove"), PathArgument(2, 3, "replace")],
    "renameat2": [PathArgument(0, 1, "remove"), PathArgument(2, 3, "replace")],
    "link": [PathArgument(None, 0, "touch"), PathArgument(None, 1, "create")],
    "linkat": [PathArgument(0, 1, "touch"), PathArgument(2, 3, "create")],
    "symlink": [PathArgument(None, 1, "create")],
    "symlinkat": [PathArgument(1, 2, "create")],
}
"""These calls change a file's content or its name. Landlock can refuse them too."""

CHANGES_A_FILES_STATUS: dict[str, list[PathArgument]] = {
    "chmod": [PathArgument(None, 0, "touch", follows_a_link=True)],
    "chown": [PathArgument(None, 0, "touch", follows_a_link=True)],
    "utime": [PathArgument(None, 0, "touch", follows_a_link=True)],
    "utimes": [PathArgument(None, 0, "touch", follows_a_link=True)],
    "setxattr": [PathArgument(None, 0, "touch", follows_a_link=True)],
    "removexattr": [PathArgument(None, 0, "touch", follows_a_link=True)],
    "lchown": [PathArgument(None, 0, "touch")],
    "lsetxattr": [PathArgument(None, 0, "touch")],
    "lremovexattr": [PathArgument(None, 0, "touch")],
    "fchmodat": [PathArgument(0, 1, "touch", follows_a_link=True)],
    "fchmodat2": [PathArgument(0, 1, "touch", follows_a_link=True)],
    "fchownat": [PathArgument(0, 1, "touch", follows_a_link=True)],
    "futimesat": [PathArgument(0, 1, "touch", follows_a_link=True)],
    "utimensat": [PathArgument(0, 1, "touch", follows_a_link=True)],
    "fchmod": [PathArgument(0, None, "touch")],
    "fchown": [PathArgument(0, None, "touch")],
    "fsetxattr": [PathArgument(0, None, "touch")],
    "fremovexattr": [PathArgument(0, None, "touch")],
}
"""These calls change a file's mode, owner, times or attributes. Landlock does not cover them."""

INDEX_OF_THE_OPEN_FLAGS = {"open": 1, "openat": 2}
"""These flags tell whether the file is changed, and how."""
INDEX_OF_THE_LINK_FLAGS = {"fchmodat2": 3, "fchownat": 4, "utimensat": 3}
"""These flags can make the call act on a symbolic link itself."""

USES_AN_ADDRESS = ("bind", "listen", "connect", "sendmsg", "sendmmsg")
INDEX_OF_THE_ADDRESS_IN_SENDTO = 4
"""`send` is `sendto` without an address, and the supervisor is not asked about it."""

INDEX_OF_THE_SIGNAL = {"kill": 1, "tkill": 1, "tgkill": 2, "rt_sigqueueinfo": 1, "rt_tgsigqueueinfo": 2}
"""These calls send a signal. In each of them, the first argument is the process that gets it."""

CHANGES_THE_MACHINE = (
    "mount",
    "umount2",
    "swapon",
    "swapoff",
    "reboot",
    "init_module",
    "finit_module",
    "delete_module",
    "settimeofday",
    "clock_settime",
    "sethostname",
    "setdomainname",
    "ptrace",
    "process_vm_writev",
    "msgsnd",
    "msgrcv",
    "mq_open",
    "mq_unlink",
    "add_key",
)
"""The supervisor refuses these calls, whatever their arguments are."""

CANNOT_BE_READ = ("io_uring_setup", "openat2", "pidfd_send_signal", "setxattrat", "removexattrat")
"""The supervisor cannot tell what these do. The filter says that they do not exist, so programs use older calls."""

SUPERVISED = (
    *CHANGES_A_FILE,
    *CHANGES_A_FILES_STATUS,
    *USES_AN_ADDRESS,
    "sendto",
    *INDEX_OF_THE_SIGNAL,
    *CHANGES_THE_MACHINE,
)
"""The filter may stop any of these calls, and ask the supervisor about it."""
