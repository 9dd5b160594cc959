"""Following a session to its end, and ending it if it hangs or outlasts its deadline.

A session hangs if one test takes too long, if nothing happens for too long outside any test, or if pytest is done and
the interpreter keeps waiting for a thread. The watchdog notes the reason in `Journal.hang`.
"""

import math
import time
from collections.abc import Callable, Sequence

from pytest_maremark import system

from .journal import Journal
from .launcher import MIN_START_TIMEOUT_S

_POLL_S = 0.01
"""The pause between two readings of the journal, and so how soon the session's end is noticed."""
_TIMEOUTS_FOR_A_TEST = 3
"""A test may take this many times `maremark_timeout`. Ending it ends its whole session, and plain pytest would wait."""
_MIN_LIMIT_FOR_A_TEST_S = 10
"""A test gets this long however small `maremark_timeout` is."""
_MAX_WAIT_FOR_AN_EXIT_S = 30
"""The longest wait for a session that was told to stop, and for threads that outlive the tests."""
_WAIT_FOR_THREADS_WITHOUT_A_TIMEOUT_S = 120
"""In the user's run such a thread may be saving data, so it gets longer. One that never ends must get a verdict."""
_MAX_NAMED_THREADS = 3
"""How many of those threads the message names, so that it stays one line."""


def follow(
    pid: int,
    poll: Callable[[], int | None],
    journal: Journal,
    timeout: float,
    signals: Sequence[int] = (),
    ends_at: float = math.inf,
) -> None:
    """Reads a session's journal until its main process has ended.

    `poll` returns that process's exit code, or None while it runs. A session that hangs, or still runs at `ends_at`,
    is interrupted as by Ctrl-C, and killed if that does not help. `signals` is a list to which the caller adds the
    signals that the session gets from outside.
    """
    limit = max(_TIMEOUTS_FOR_A_TEST * timeout, _MIN_LIMIT_FOR_A_TEST_S)
    kill_at = math.inf
    journal.last_heard = system.seconds()
    while (exit_code := poll()) is None:
        time.sleep(_POLL_S)
        journal.read()
        if not journal.hang:
            pid_to_stop = _note_any_hang(journal, limit, pid) or _note_any_lateness(journal, ends_at, pid)
            if pid_to_stop:
                # Once pytest is done, it has no fixtures left to tear down.
                grace_s = 0 if journal.main_closing else min(limit, _MAX_WAIT_FOR_AN_EXIT_S)
                kill_at = system.seconds() + grace_s
                system.ask_to_stop(pid_to_stop)
        if system.seconds() >= kill_at:
            system.kill_with_descendants(pid)
    if signals:
        journal.was_signalled = True
    journal.finish(exit_code)


def _note_any_hang(journal: Journal, limit: float, main_pid: int) -> int | None:
    """If the session hangs, notes that in the journal and returns the process to stop. `limit` is in seconds."""
    if journal.fault:  # the journal may have fallen silent, and the tests are not to suffer for that
        return None
    now = system.seconds()
    busy = [process for process in journal.processes.values() if process.running_test and journal.is_alive(process)]
    for process in busy:
        if now - process.last_heard > limit:
            journal.hung_test = process.running_test
            journal.hang = f"no result within {limit:g} s; raise maremark_timeout if it needs longer"
            return process.pid

    silence = now - journal.last_heard
    closed = journal.main_closing
    wait_for_threads = (
        _WAIT_FOR_THREADS_WITHOUT_A_TIMEOUT_S if limit == math.inf else min(limit, _MAX_WAIT_FOR_AN_EXIT_S)
    )
    if closed and closed.threads and silence > wait_for_threads:
        names = ", ".join(closed.threads[:_MAX_NAMED_THREADS])
        journal.hang = f"pytest never exits: it waits for the thread {names}"
        return main_pid

    allowed_silence = limit if journal.listed else max(limit, MIN_START_TIMEOUT_S)
    if not busy and silence > allowed_silence:
        journal.hang = f"pytest hung outside any test, for {silence:.0f} s; raise maremark_timeout if it needs longer"
        return main_pid
    return None


def _note_any_lateness(journal: Journal, ends_at: float, main_pid: int) -> int | None:
    """If the session's time is up, notes that in the journal as a hang and returns the process to stop."""
    if system.seconds() <= ends_at:
        return None
    running_tests = [process.running_test for process in journal.processes.values() if process.running_test]
    journal.hang = "its time was up"
    journal.hung_test = running_tests[0] if running_tests else None
    return main_pid
