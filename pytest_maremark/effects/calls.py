"""The system calls by which a Linux process can have an effect outside itself, and where their arguments are."""

from typing import NamedTuple

from .boundary import Change


class PathArgument(NamedTuple):
    folder: int | None
    """The place of the handle that the path starts from. None stands for the working folder."""
    path: int | None
    """None where the call acts on that handle itself."""
    change: Change
    follows_a_link: bool = False


FLAGS_OF_AN_OPEN = {"open": 1, "openat": 2}
"""The place of the flags, which tell whether the file is changed, and how."""

CHANGES_A_FILE: dict[str, tuple[PathArgument, ...]] = {
    "open": (PathArgument(None, 0, "update", follows_a_link=True),),
    "openat": (PathArgument(0, 1, "update", follows_a_link=True),),
    **dict.fromkeys(("creat", "truncate"), (PathArgument(None, 0, "replace", follows_a_link=True),)),
    **dict.fromkeys(("mkdir", "mknod"), (PathArgument(None, 0, "create"),)),
    **dict.fromkeys(("mkdirat", "mknodat"), (PathArgument(0, 1, "create"),)),
    **dict.fromkeys(("unlink", "rmdir"), (PathArgument(None, 0, "remove"),)),
    "unlinkat": (PathArgument(0, 1, "remove"),),
    "rename": (PathArgument(None, 0, "remove"), PathArgument(None, 1, "replace")),
    **dict.fromkeys(("renameat", "renameat2"), (PathArgument(0, 1, "remove"), PathArgument(2, 3, "replace"))),
    "link": (PathArgument(None, 0, "touch"), PathArgument(None, 1, "create")),
    "linkat": (PathArgument(0, 1, "touch"), PathArgument(2, 3, "create")),
    "symlink": (PathArgument(None, 1, "create"),),
    "symlinkat": (PathArgument(1, 2, "create"),),
}
"""Landlock can refuse these too."""

CHANGES_A_FILES_STATUS: dict[str, tuple[PathArgument, ...]] = {
    **dict.fromkeys(
        ("chmod", "chown", "utime", "utimes", "setxattr", "removexattr"),
        (PathArgument(None, 0, "touch", follows_a_link=True),),
    ),
    **dict.fromkeys(("lchown", "lsetxattr", "lremovexattr"), (PathArgument(None, 0, "touch"),)),
    **dict.fromkeys(
        ("fchmodat", "fchmodat2", "fchownat", "futimesat", "utimensat"),
        (PathArgument(0, 1, "touch", follows_a_link=True),),
    ),
    **dict.fromkeys(("fchmod", "fchown", "fsetxattr", "fremovexattr"), (PathArgument(0, None, "touch"),)),
}
"""Landlock does not cover these."""

FLAGS_ABOUT_LINKS = {"fchmodat2": 3, "fchownat": 4, "utimensat": 3}
"""The place of the flags by which a call may act on a link itself."""

USES_AN_ADDRESS = ("bind", "listen", "connect", "sendmsg", "sendmmsg")
PLACE_OF_THE_ADDRESS_IN_SENDTO = 4
"""`send` is this call without an address, and is not asked about."""
SENDS_A_SIGNAL = {"kill": 1, "tkill": 1, "tgkill": 2, "rt_sigqueueinfo": 1, "rt_tgsigqueueinfo": 2}
"""The place of the signal. The process comes first in each."""
CHANGES_THE_MACHINE = (
    *("mount", "umount2", "swapon", "swapoff", "reboot", "init_module", "finit_module", "delete_module"),
    *("settimeofday", "clock_settime", "sethostname", "setdomainname", "ptrace", "process_vm_writev"),
    *("msgsnd", "msgrcv", "mq_open", "mq_unlink", "add_key"),
)
CANNOT_BE_READ = ("io_uring_setup", "openat2", "pidfd_send_signal", "setxattrat", "removexattrat")
"""These seem not to exist, and programs then take the older way."""

SUPERVISED = (
    *CHANGES_A_FILE,
    *CHANGES_A_FILES_STATUS,
    *USES_AN_ADDRESS,
    "sendto",
    *SENDS_A_SIGNAL,
    *CHANGES_THE_MACHINE,
)
