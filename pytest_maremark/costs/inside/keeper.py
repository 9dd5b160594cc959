"""The processes that keep one of a test's calls, so that it can be made again with no effect outside. It needs `fork`.

A fork that is made at the start of the call has all that the call needs, so its arguments need not pickle. On macOS, a
system library may crash or hang in a fork. That ends only the trial, whose function is then named as not searched.

    the session         forks at the call, waits for its child to end, and goes on with the test
      its child         connects to the gate, confines itself, forks the keeper, and ends
        the keeper      takes trials from the gate, and sends their results back. It runs none of the project's code
          a trial's fork    runs one trial, or several that may share a process, and ends

All of them still have the test's mocks in place, so this file uses `posix` and not `os`. They also inherit the test's
stack, on top of which the project's code must find room. So only two frames lie between `keep` and a trial.

A *trial* is an experiment that the gate sends, such as repeating the call (see `kept_calls.py`). A process is
*confined* once it has entered the sandbox of `effects/sandbox.py`.
"""

import contextlib
import gc
import io
import pickle
import select
import sys
import tracemalloc
import warnings
from collections.abc import Sequence
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

from pytest_maremark.costs import thresholds
from pytest_maremark.effects import open_files, sandbox
from pytest_maremark.session.job import Address

from .clock import Clock
from .connections import GateConnection, connect_to_gate
from .kept_calls import DIED, HUNG, TIMED_OUT, Call, Trial
from .runs import Instruments

if sys.platform != "win32":
    import posix

_PAUSE_MS = 1
"""The session pauses this long before it asks again whether its child has ended, which takes a few of these."""
_LEAST_EXTENSION_SECONDS = 0.005
"""A child that has lost less than this to other processes gets no more time for it, so that a wait does end."""
_SIGKILL = 9
_NO_MORE_RESULTS = b""
"""A trial's fork sends this last, which tells a regular end from a crash. No pickle is empty."""


class _Scheduled(NamedTuple):
    """The seconds for which a process has had a core, and for which it was ready while others had them all."""

    working: float
    without_a_core: float


class _Discarding(io.RawIOBase):
    """A stream that drops all that is written to it."""

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        return len(data)


if sys.platform != "win32":
    _gate_for_the_next_fork: list[Address] = []
    """It has an address only while `keep` forks. That tells the fork hook that the new process is one of ours."""
    _connection_of_this_fork: list[GateConnection] = []
    """The fork hook leaves its connection to the gate here, for `keep` to take."""
    _a_fork_has_hung = False
    """Once one has, no more are made, since the next would hang too."""

    def confine_before_other_fork_hooks() -> None:
        """Registers the hook that confines our forks, so that the project's own fork hooks can have no effects.

        Hooks run in the order in which they were registered, so this must be called before the project is imported.
        """
        posix.register_at_fork(after_in_child=_confine_our_fork)

    def _confine_our_fork() -> None:
        """Runs first in every new fork. If `keep` made the fork, it connects to the gate and enters the sandbox."""
        if not _gate_for_the_next_fork:
            return
        try:
            sys.setprofile(None)
            tracemalloc.stop()
            gc.disable()  # a finaliser could have effects before the sandbox is closed
            posix.setsid()
            gate = connect_to_gate(_gate_for_the_next_fork.pop())
            sandbox.confine(keep_open=gate.fileno())
            _connection_of_this_fork.append(gate)
        except BaseException:
            posix._exit(1)

    def keep(call: Call, label: object, instruments: Instruments) -> bool:
        """Forks a keeper for the call, and returns whether that worked. It returns only in the session.

        The keeper's first message to the gate is the label, by which the gate tells it from others.
        """
        if _a_fork_has_hung:
            return False
        call.has_helpers = instruments.places.other_threads_run_the_project()
        _gate_for_the_next_fork.append(instruments.gate)
        with warnings.catch_warnings(action="ignore"):  # Python warns of other threads, which the fork does without
            child_pid = posix.fork()
        _gate_for_the_next_fork.clear()
        if child_pid:
            return _ends_with_success(child_pid)
        try:
            gate = _connection_of_this_fork.pop()
            keeper_pid = posix.fork()  # a second time, so that the session is left with no child
            if keeper_pid == 0:
                gate.send(label)
                _serve_trials(gate, call, instruments)
            posix._exit(0)
        finally:
            posix._exit(1)

    def _ends_with_success(child_pid: int) -> bool:
        """Waits for the session's child to fork the keeper and end, and kills it if it hangs.

        A library's fork handlers may wait in the child for threads that it lacks, as gRPC's do.
        """
        global _a_fork_has_hung
        # It asks again and again, since Pythons that are built for old systems, as conda's are, lack `pidfd_open`.
        pause = select.poll()  # With no descriptor it only sleeps, and a test is unlikely to have mocked it.
        seconds_waited = 0.0
        while seconds_waited < thresholds.SECONDS_TO_FORK + _scheduled_seconds(child_pid).without_a_core:
            ended_pid, status = posix.waitpid(child_pid, posix.WNOHANG)
            if ended_pid:
                return status == 0
            pause.poll(_PAUSE_MS)
            seconds_waited += _PAUSE_MS / 1000
        _a_fork_has_hung = True
        posix.kill(child_pid, _SIGKILL)
        posix.waitpid(child_pid, 0)
        return False

    def _serve_trials(gate: GateConnection, call: Call, instruments: Instruments) -> None:
        """Answers each list of trials from the gate with their results, up to the first that times out."""
        files = open_files.open_files()
        _prepare_for_trials(instruments)
        while True:
            trials, seconds_for_each = gate.recv()  # it raises when the gate is done
            results: list[Any] = []
            while len(results) < len(trials):
                next_trials = trials[len(results) :]
                if next_trials[0].needs_a_fresh_fork:
                    next_trials = next_trials[:1]
                results += _run_in_a_fork(gate, call, instruments, next_trials, seconds_for_each)
                open_files.restore(files)
                if results[-1] in (TIMED_OUT, HUNG):
                    break
            gate.send(results)

    def _prepare_for_trials(instruments: Instruments) -> None:
        """Silences the keeper, drops the state of the test's meter, and has every changed function counted."""
        sys.dont_write_bytecode = True
        # The stream has no buffer, since one that fills would look like a leak.
        sys.stdout = sys.stderr = io.TextIOWrapper(_Discarding(), errors="ignore", write_through=True)
        instruments.spans.abandon_open_spans()
        instruments.spans.choose(instruments.changed_lines, counted=instruments.changed_lines)
        gc.freeze()

    def _run_in_a_fork(
        gate: GateConnection, call: Call, instruments: Instruments, trials: Sequence[Trial], seconds_for_each: float
    ) -> list[Any]:
        """Runs trials in one new fork, up to the next that needs a fresh one, and returns their results."""
        read_end, write_end = posix.pipe()
        from_fork = Connection(read_end)
        to_keeper = Connection(write_end)
        fork_pid = posix.fork()
        if fork_pid == 0:
            try:
                gate.close()
                sandbox.forbid_processes()
                instruments.clock = Clock()  # the inherited one follows a thread of the session
                for position, trial in enumerate(trials):
                    if position > 0 and trial.needs_a_fresh_fork:
                        break
                    to_keeper.send(trial.run(call, instruments))
                to_keeper.send_bytes(_NO_MORE_RESULTS)
            finally:
                posix._exit(0)
        to_keeper.close()
        return _collect_results(from_fork, fork_pid, gate, seconds_for_each)

    def _collect_results(
        from_fork: GateConnection, fork_pid: int, gate: GateConnection, seconds_for_each: float
    ) -> list[Any]:
        """Returns the results that a trial's fork sends, and ends the fork. The last may be `TIMED_OUT` or `DIED`."""
        results: list[Any] = []
        poller = select.poll()
        poller.register(from_fork.fileno(), select.POLLIN)
        poller.register(gate.fileno(), select.POLLIN)
        try:
            while True:
                worked_before = _scheduled_seconds(fork_pid).working
                readable = _wait_until_readable(poller, fork_pid, seconds_for_each)
                # The gate says nothing while trials run, so its connection is readable only if it has gone.
                if not readable or gate.fileno() in readable:
                    worked = _scheduled_seconds(fork_pid).working - worked_before
                    has_hung = worked < thresholds.SHARE_OF_WORK_IN_A_HANG * seconds_for_each
                    return [*results, HUNG if has_hung and _scheduled_seconds(fork_pid).working else TIMED_OUT]
                message = from_fork.recv_bytes()
                if message == _NO_MORE_RESULTS:
                    return results
                results.append(pickle.loads(message))
        except EOFError:
            return [*results, DIED]
        finally:
            from_fork.close()
            with contextlib.suppress(OSError):
                posix.kill(fork_pid, _SIGKILL)
                posix.waitpid(fork_pid, 0)

    def _wait_until_readable(poller: "select.poll", pid: int, seconds: float) -> set[int]:
        """Returns the poller's descriptors that are readable, or none once the process has had so many seconds.

        The time in which the process only waited for a core is added, so a busy machine ends no trial early.
        """
        lost_seconds = _scheduled_seconds(pid).without_a_core
        while True:
            events = poller.poll(seconds * 1000)
            if events:
                return {descriptor for descriptor, _ in events}
            lost_before = lost_seconds
            lost_seconds = _scheduled_seconds(pid).without_a_core
            seconds = lost_seconds - lost_before
            if seconds < _LEAST_EXTENSION_SECONDS:
                return set()

    def _scheduled_seconds(pid: int) -> _Scheduled:
        """Both are 0 if they are not known."""
        with contextlib.suppress(OSError), io.FileIO(f"/proc/{pid}/schedstat") as file:
            working_ns, waiting_ns, _ = file.readall().split()
            return _Scheduled(int(working_ns) / 1e9, int(waiting_ns) / 1e9)
        return _Scheduled(0, 0)
