"""Makes a fork of a running test unable to have any effect outside itself.

Such a fork has inherited the test's open files, sockets and shared memory, through which it could have effects without
opening anything. So `confine` first cuts it off from those. It then loads a filter of Linux's seccomp that allows only
the system calls that are known to be harmless, and fails all others. No supervisor is asked.

Without seccomp, `sealing.py` does the job with audit hooks, but only in a run that those have confined all along.

The test's mocks are still in place in the fork, so this file uses `posix` and not `os`.
"""

import contextlib
import ctypes
import errno
import functools
import stat
import sys
from io import SEEK_CUR, SEEK_SET

from . import entering, sealing, seccomp
from .seccomp import ALLOW, ERROR, Rule, has_bits

if sys.platform != "win32":
    import fcntl
    import posix
    import resource

_MORE_MEMORY_BYTES = 2**30
"""The fork may take this much more memory than it has, so that a call that runs wild cannot exhaust the machine."""
_LARGEST_WRITTEN_FILE_BYTES = 4 * sealing.LARGEST_COPIED_FILE_BYTES
"""A copy may grow to this size. It needs a limit of its own, since it lies in memory."""
_CHUNK_BYTES = 2**16
"""A file is read in pieces of this size, since those in /proc do not tell their length."""

# These are Linux's own numbers, under the names that they have in C.
_O_WRONLY = 0o1
_O_RDWR = 0o2
_O_CREAT = 0o100
_O_TRUNC = 0o1000
_O_APPEND = 0o2000
_FIONBIO = 0x5421
_FIOCLEX = 0x5451
_PROT_READ = 1
_CLONE_THREAD = 0x10000
_PR_SET_PDEATHSIG = 1
_SIGKILL = 9

_FLAGS_THAT_WRITE = _O_WRONLY | _O_RDWR | _O_CREAT | _O_TRUNC | _O_APPEND
_BITS_OF_A_POINTER = 2**64 - 1
_BITS_OF_AN_INT = 2**32 - 1

_HARMLESS_CALLS = """
    read readv pread64 preadv write writev pwrite64 lseek close close_range dup dup2 dup3 ftruncate fsync fdatasync
    stat lstat fstat newfstatat statx statfs fstatfs access faccessat faccessat2 readlink readlinkat getdents64 getcwd
    chdir mmap munmap mremap mprotect madvise brk futex membarrier rseq set_robust_list set_tid_address arch_prctl
    rt_sigaction rt_sigprocmask rt_sigreturn sigaltstack restart_syscall setitimer getitimer alarm
    clock_gettime clock_getres clock_nanosleep nanosleep gettimeofday time times sched_yield sched_getaffinity getcpu
    getpid getppid gettid getuid geteuid getgid getegid getgroups getrusage getrlimit sysinfo uname getrandom umask
    pipe pipe2 socketpair eventfd2 poll ppoll select pselect6 epoll_create1 epoll_ctl epoll_wait epoll_pwait
    recvfrom getsockname getpeername getsockopt setsockopt exit exit_group prctl seccomp
"""
"""These calls are allowed with any arguments. Writing is among them, since no descriptor leads outside."""
_CALLS_THAT_MANAGE_FORKS = ("kill", "wait4", "fork", "vfork")
"""The confined process needs these for its own forks. Those forks, which run the project's code, lose them."""


def limit_memory() -> None:
    """Lets this process take only a bounded amount of further memory. Only Linux enforces that."""
    if sys.platform == "linux":
        pages_in_use = int(_read_file("/proc/self/statm").split()[0])
        limit = pages_in_use * resource.getpagesize() + _MORE_MEMORY_BYTES
        with contextlib.suppress(ValueError):  # The limit is lower already.
            resource.setrlimit(resource.RLIMIT_AS, (limit, limit))


def why_there_is_none() -> str:
    """Returns the reason why no run on this system can have a sandbox, or an empty string if some can."""
    if sys.platform == "win32":
        return "Windows cannot fork a test to repeat its calls"
    return ""


def is_possible_in_this_run() -> bool:
    """Returns whether a fork of this process could be confined."""
    if why_there_is_none():
        return False
    return _has_seccomp() or entering.guard is not None


@functools.cache
def _has_seccomp() -> bool:
    return not seccomp.why_there_is_none()


def confine(keep_open: int) -> None:
    """Leaves this process able only to read files, compute and fork. Raises OSError if that cannot be had.

    The descriptor `keep_open` is the only one that still leads outside afterwards.
    """
    if sys.platform == "linux" and _has_seccomp():
        _detach_descriptors(keep_open)
        _protect_shared_memory()
        _limit_resources()
        rules = _sandbox_rules()
        _filter_against_processes()  # It is cached, so each later fork finds it built.
        seccomp.load(seccomp.build(ERROR | errno.EPERM, rules))
    elif entering.guard:
        sealing.seal(entering.guard, keep_open, entering.private_folder())
        _limit_resources()
    else:
        raise OSError("this run may hold something that audit hooks cannot confine")


def forbid_processes() -> None:
    """Keeps a fork of a confined process from starting or signalling processes.

    The fork calls this before it runs the project's code. Under seccomp, it then also ends when its parent does.
    """
    if _has_seccomp():
        seccomp.library().prctl(_PR_SET_PDEATHSIG, _SIGKILL, 0, 0, 0)
        seccomp.load(_filter_against_processes())
    else:
        assert entering.guard is not None
        entering.guard.forbid_processes()


def _limit_resources() -> None:
    """Bounds the memory and the files of this process, and keeps a crash from writing a core file."""
    limit_memory()
    limits = {
        resource.RLIMIT_CORE: 0,
        resource.RLIMIT_FSIZE: _LARGEST_WRITTEN_FILE_BYTES,
    }
    for limited_resource, limit in limits.items():
        with contextlib.suppress(ValueError):  # The limit is lower already.
            resource.setrlimit(limited_resource, (limit, limit))


@functools.cache
def _filter_against_processes() -> ctypes.c_void_p:
    """Returns a filter that refuses all calls about other processes. It still allows new threads."""
    refuse = ERROR | errno.EPERM
    rules = [Rule(call, refuse) for call in _CALLS_THAT_MANAGE_FORKS]
    makes_no_thread = has_bits(0, mask=_CLONE_THREAD, value=0)
    rules.append(Rule("clone", refuse, makes_no_thread))
    return seccomp.build(ALLOW, rules)


if sys.platform == "linux":

    def _sandbox_rules() -> list[Rule]:
        """Returns a rule for each call that the sandbox does not simply refuse."""
        rules = [Rule(call, ALLOW) for call in (*_HARMLESS_CALLS.split(), *_CALLS_THAT_MANAGE_FORKS, "clone")]
        # A file may be opened only for reading.
        rules.append(Rule("open", ALLOW, has_bits(1, mask=_FLAGS_THAT_WRITE, value=0)))
        rules.append(Rule("openat", ALLOW, has_bits(2, mask=_FLAGS_THAT_WRITE, value=0)))
        # `sendto` may name no address, and `prlimit64` no new limit, so those pointers must be null.
        rules.append(Rule("sendto", ALLOW, has_bits(4, mask=_BITS_OF_A_POINTER, value=0)))
        rules.append(Rule("prlimit64", ALLOW, has_bits(2, mask=_BITS_OF_A_POINTER, value=0)))
        # These requests and commands only copy a descriptor, or deal with its flags.
        for request in (_FIONBIO, _FIOCLEX):
            rules.append(Rule("ioctl", ALLOW, has_bits(1, mask=_BITS_OF_AN_INT, value=request)))
        for command in (fcntl.F_GETFD, fcntl.F_SETFD, fcntl.F_GETFL, fcntl.F_SETFL, fcntl.F_DUPFD_CLOEXEC):
            rules.append(Rule("fcntl", ALLOW, has_bits(1, mask=_BITS_OF_AN_INT, value=command)))
        # Without the number of an error, the call is skipped and seems to succeed. SQLite needs its lock to read.
        rules.append(Rule("fcntl", ERROR, has_bits(1, mask=_BITS_OF_AN_INT, value=fcntl.F_SETLK)))
        # A filter cannot read the flags of `clone3`. If that seems not to exist, the C library uses `clone`.
        rules.append(Rule("clone3", ERROR | errno.ENOSYS))
        return rules

    def _detach_descriptors(keep_open: int) -> None:
        """Points each descriptor but `keep_open` at a substitute, which this process shares with no other."""
        for name in posix.listdir("/proc/self/fd"):
            descriptor = int(name)
            try:
                status = posix.fstat(descriptor)
                flags = fcntl.fcntl(descriptor, fcntl.F_GETFL)
            except OSError:  # This is the descriptor that the listing itself used.
                continue
            if descriptor != keep_open:
                substitute = _substitute_for(descriptor, status.st_mode, status.st_size, flags)
                posix.dup2(substitute, descriptor)
                posix.close(substitute)

    def _substitute_for(descriptor: int, mode: int, size: int, flags: int) -> int:
        """Returns a new descriptor that can stand in for an inherited one.

        A small file that is open for both reading and writing becomes a private copy. Any other file or folder that
        can be read is opened anew, for reading only. Everything else leads nowhere.
        """
        path = f"/proc/self/fd/{descriptor}"
        is_a_file_or_a_folder = stat.S_ISREG(mode) or stat.S_ISDIR(mode)
        if flags & posix.O_WRONLY or not is_a_file_or_a_folder:
            return posix.open("/dev/null", posix.O_RDWR)
        if flags & posix.O_RDWR and size <= sealing.LARGEST_COPIED_FILE_BYTES:
            # This comes from the C library, since Pythons that are built for old systems, as conda's are, lack it.
            substitute = int(seccomp.library().memfd_create(b"copy", 0))
            posix.write(substitute, _read_file(path))
        else:
            substitute = posix.open(path, posix.O_RDONLY)
        with contextlib.suppress(OSError):
            position = posix.lseek(descriptor, 0, SEEK_CUR)
            posix.lseek(substitute, position, SEEK_SET)
        return substitute

    def _protect_shared_memory() -> None:
        """Makes all shared mappings read-only, so that a write to one ends the process.

        A write to a mapped file needs no system call, so no filter could refuse it.
        """
        for line in _read_file("/proc/self/maps").splitlines():
            addresses, permissions = line.split()[:2]  # such as b"7f00a000-7f00b000" and b"rw-s"
            is_writable = permissions[1:2] == b"w"
            is_shared = permissions.endswith(b"s")
            if not (is_writable and is_shared):
                continue
            start, end = (int(address, 16) for address in addresses.split(b"-"))
            error = seccomp.library().mprotect(ctypes.c_void_p(start), ctypes.c_size_t(end - start), _PROT_READ)
            if error:
                raise OSError("shared memory cannot be protected")

    def _read_file(path: str) -> bytes:
        descriptor = posix.open(path, posix.O_RDONLY)
        chunks = []
        while chunk := posix.read(descriptor, _CHUNK_BYTES):
            chunks.append(chunk)
        posix.close(descriptor)
        return b"".join(chunks)
