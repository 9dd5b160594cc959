"""Every call that differs between operating systems. Where a system lacks one, a portable fallback takes its place.

    platforms.py       tells which system this is, and whether it can fork
    clocks.py          reads the wall clock and the processor time of threads and child processes
    counters.py        reads what Linux counts for a process or a thread: memory, system calls, waits for a core
    processors.py      describes the processor, and pins a thread to one core
    processes.py       starts other processes, finds them, and ends them
    watcher.py         is a program that ends a child of a process which was killed
    windows.py         has the jobs and events that stand for process groups and signals on Windows
    this_process.py    deals with this process's own environment, limits and end
    signals.py         turns signals into an orderly stop or a time limit, or passes them on to a child
    sockets.py         lists this process's connections
    files.py           locks files, and notices when they are opened
    spelling.py        writes paths and commands as this system does

Callers write `system.seconds()`, and so look each name up here at the time of the call. That lets a test replace a
name in one place. Every process of ours imports this package, so it uses only light modules of the standard library.

`cores.py` builds on these names to tell how many cores we may keep busy. Those who need it import it themselves.
"""

from .clocks import Clocks, can_see_preemption, helper_cpu_ns, notice_helpers, seconds
from .counters import WaitsForACore, peak_memory_bytes, reads_and_writes, threads, times_blocked, waits_of_other_threads
from .files import PACKAGE_FOLDER, FileOpens, try_lock
from .platforms import CAN_FORK, LINUX
from .processes import (
    TEARDOWN_S,
    adopt_orphans,
    descendants,
    describe_exit,
    end_with,
    kill_descendants,
    kill_group,
    kill_with_descendants,
    killed_if_we_die,
    lead_a_group,
    started,
    started_beside_us,
)
from .processors import cpu_model, current_core, pinned, usable_cores
from .signals import (
    OutOfTime,
    accept_stop_signal,
    ask_to_stop,
    can_limit_processor_time,
    interrupted_after,
    processor_time_limit,
    signals_as_interrupts,
    signals_passed_to,
)
from .sockets import connections, open_connections
from .spelling import command_line, relative_path, requoted, split_words
from .this_process import count_descriptors, end_as, first_environment, limits_kept, replace_process

__all__ = [
    "CAN_FORK",
    "LINUX",
    "PACKAGE_FOLDER",
    "TEARDOWN_S",
    "Clocks",
    "FileOpens",
    "OutOfTime",
    "WaitsForACore",
    "accept_stop_signal",
    "adopt_orphans",
    "ask_to_stop",
    "can_limit_processor_time",
    "can_see_preemption",
    "command_line",
    "connections",
    "count_descriptors",
    "cpu_model",
    "current_core",
    "descendants",
    "describe_exit",
    "end_as",
    "end_with",
    "first_environment",
    "helper_cpu_ns",
    "interrupted_after",
    "kill_descendants",
    "kill_group",
    "kill_with_descendants",
    "killed_if_we_die",
    "lead_a_group",
    "limits_kept",
    "notice_helpers",
    "open_connections",
    "peak_memory_bytes",
    "pinned",
    "processor_time_limit",
    "reads_and_writes",
    "relative_path",
    "replace_process",
    "requoted",
    "seconds",
    "signals_as_interrupts",
    "signals_passed_to",
    "split_words",
    "started",
    "started_beside_us",
    "threads",
    "times_blocked",
    "try_lock",
    "usable_cores",
    "waits_of_other_threads",
]
