"""Making a fork unable to have any effect outside itself, with Linux's seccomp.

The process is a fork of a running test, whose mocks are still in place, so this uses `posix` and not `os`.
"""

import contextlib
import ctypes
import errno
import functools
import stat
import sys

from . import seccomp
from .seccomp import ALLOW, ERROR, Rule, has_bits

if sys.platform == "linux":
    import fcntl
    import posix
    import resource

_WRITING = 0o1 | 0o2 | 0o100 | 0o1000 | 0o2000
"""O_WRONLY, O_RDWR, O_CREAT, O_TRUNC and O_APPEND."""
_CLONE_THREAD = 0x10000
_ALL_BITS, _INT_BITS = 2**64 - 1, 2**32 - 1
_MORE_MEMORY = 2**30
_LARGEST_COPIED_FILE = 2**24
_HARMLESS = """
    read readv pread64 preadv write writev pwrite64 lseek close close_range dup dup2 dup3 ftruncate fsync fdatasync
    stat lstat fstat newfstatat statx statfs fstatfs access faccessat faccessat2 readlink readlinkat getdents64 getcwd
    chdir mmap munmap mremap mprotect madvise brk futex membarrier rseq set_robust_list set_tid_address arch_prctl
    rt_sigaction rt_sigprocmask rt_sigreturn sigaltstack restart_syscall setitimer getitimer alarm
    clock_gettime clock_getres clock_nanosleep nanosleep gettimeofday time times sched_yield sched_getaffinity getcpu
    getpid getppid gettid getuid geteuid getgid getegid getgroups getrusage getrlimit sysinfo uname getrandom umask
    pipe pipe2 socketpair eventfd2 poll ppoll select pselect6 epoll_create1 epoll_ctl epoll_wait epoll_pwait
    recvfrom getsockname getpeername getsockopt exit exit_group prctl seccomp
"""
_FOR_ITS_OWN_FORKS = ("kill", "wait4", "fork", "vfork")


@functools.cache
def _filter_for_forks() -> ctypes.c_void_p:
    refused = ERROR | errno.EPERM
    rules = [Rule(name, refused) for name in _FOR_ITS_OWN_FORKS]
    return seccomp.build(ALLOW, [*rules, Rule("clone", refused, has_bits(0, _CLONE_THREAD, 0))])


def confine(keep_open: int) -> None:
    """From now on, this process can read files, compute and fork. Raises OSError if that cannot be had."""
    if sys.platform != "linux":
        raise OSError(seccomp.why_there_is_none())
    _detach_files(keep_open)
    _protect_shared_memory()
    pages = int(_read("/proc/self/statm").split()[0])
    limits = {resource.RLIMIT_AS: pages * resource.getpagesize() + _MORE_MEMORY, resource.RLIMIT_CORE: 0}
    for limit, value in (limits | {resource.RLIMIT_FSIZE: 4 * _LARGEST_COPIED_FILE}).items():
        with contextlib.suppress(ValueError):  # it is lower already
            resource.setrlimit(limit, (value, value))
    rules = [Rule(name, ALLOW) for name in (*_HARMLESS.split(), *_FOR_ITS_OWN_FORKS, "clone")]
    rules += [Rule("open", ALLOW, has_bits(1, _WRITING, 0)), Rule("openat", ALLOW, has_bits(2, _WRITING, 0))]
    rules += [Rule("sendto", ALLOW, has_bits(4, _ALL_BITS, 0)), Rule("prlimit64", ALLOW, has_bits(2, _ALL_BITS, 0))]
    for request in (0x5421, 0x5451):  # FIONBIO and FIOCLEX
        rules.append(Rule("ioctl", ALLOW, has_bits(1, _INT_BITS, request)))
    for command in (fcntl.F_GETFD, fcntl.F_SETFD, fcntl.F_GETFL, fcntl.F_SETFL, fcntl.F_DUPFD_CLOEXEC):
        rules.append(Rule("fcntl", ALLOW, has_bits(1, _INT_BITS, command)))
    # This seems to succeed, so that SQLite can read.
    rules.append(Rule("fcntl", ERROR, has_bits(1, _INT_BITS, fcntl.F_SETLK)))
    rules.append(Rule("clone3", ERROR | errno.ENOSYS))  # its flags cannot be read, and the C library has another way
    _filter_for_forks()
    seccomp.load(seccomp.build(ERROR | errno.EPERM, rules))


def forbid_processes() -> None:
    """For a fork of a confined process, before it runs the project's code. It ends when its parent does."""
    set_parent_death_signal, kill = 1, 9
    seccomp.library().prctl(set_parent_death_signal, kill, 0, 0, 0)
    seccomp.load(_filter_for_forks())


if sys.platform == "linux":

    def _read(path: str) -> bytes:
        file, parts = posix.open(path, posix.O_RDONLY), []
        while part := posix.read(file, 2**16):
            parts.append(part)
        posix.close(file)
        return b"".join(parts)

    def _detach_files(keep_open: int) -> None:
        """Each open file becomes a private copy or is opened anew, and any other handle leads nowhere."""
        for handle in map(int, posix.listdir("/proc/self/fd")):
            try:
                status, flags = posix.fstat(handle), fcntl.fcntl(handle, fcntl.F_GETFL)
            except OSError:  # that of the listing
                continue
            if handle != keep_open:
                own = _in_place_of(handle, status.st_mode, status.st_size, flags)
                posix.dup2(own, handle)
                posix.close(own)

    def _in_place_of(handle: int, mode: int, size: int, flags: int) -> int:
        path = f"/proc/self/fd/{handle}"
        if flags & posix.O_WRONLY or not (stat.S_ISREG(mode) or stat.S_ISDIR(mode)):
            return posix.open("/dev/null", posix.O_RDWR)
        if flags & posix.O_RDWR and size <= _LARGEST_COPIED_FILE:
            # From the C library, since Pythons that are built for old systems, as conda's are, lack this call.
            posix.write(own := int(seccomp.library().memfd_create(b"copy", 0)), _read(path))
        else:
            own = posix.open(path, posix.O_RDONLY)
        with contextlib.suppress(OSError):
            posix.lseek(own, posix.lseek(handle, 0, 1), 0)
        return own

    def _protect_shared_memory() -> None:
        """A write to a mapped file needs no system call. It now ends the process."""
        for line in _read("/proc/self/maps").splitlines():
            span, access = line.split()[:2]
            if access[1:2] == b"w" and access.endswith(b"s"):
                start, end = (int(address, 16) for address in span.split(b"-"))
                if seccomp.library().mprotect(ctypes.c_void_p(start), ctypes.c_size_t(end - start), 1):
                    raise OSError("shared memory cannot be protected")
