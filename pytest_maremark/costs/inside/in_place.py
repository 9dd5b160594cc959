"""Serving trials in the session itself, for a call that hangs in a fork, since it needs the threads of a library.

Polars is such a library. Only a confined session may do this (`effects/`), and it is ended afterwards. It speaks to the
gate as a keeper does (`keeper.py`). In place of a fresh fork, each trial gets a deep copy of the call's arguments, and
an alarm ends it if it takes too long.
"""

import contextlib
import copy
import dataclasses
import gc
import signal
import sys
from typing import Any

from pytest_maremark import system
from pytest_maremark.effects import sandbox

from .connections import connect_to_gate
from .kept_calls import DIED, TIMED_OUT, Call, Trial
from .runs import Instruments

_MOST_EXTENSIONS = 8
"""A trial that has had to wait, as for a core of a busy machine, gets its time again so often."""


class _Alarm(BaseException):
    """The project's `except Exception` does not stop it."""


def serve_trials(call: Call, label: object, instruments: Instruments) -> None:
    """Answers the gate until it hangs up."""
    instruments.spans.abandon_open_spans()
    instruments.tally.is_paused = True
    sys.setprofile(None)
    gc.disable()
    sandbox.limit_memory()
    with connect_to_gate(instruments.gate) as gate, contextlib.suppress(EOFError):
        gate.send(label)
        while True:
            trials, seconds_for_each = gate.recv()
            results: list[Any] = []
            for trial in trials:
                results.append(_result_of(trial, call, instruments, seconds_for_each))
                if results[-1] == TIMED_OUT:
                    break
            gate.send(results)


def _result_of(trial: Trial, call: Call, instruments: Instruments, seconds: float) -> Any:
    if sys.platform == "win32":
        return DIED
    has_rung = False
    extensions_left = _MOST_EXTENSIONS
    began_ns = system.Clocks.thread_ns()

    def ring(*_: object) -> None:
        nonlocal has_rung, extensions_left
        worked_seconds = (system.Clocks.thread_ns() - began_ns) / 1e9
        if worked_seconds < seconds and extensions_left:
            extensions_left -= 1
            return
        has_rung = True
        raise _Alarm

    instruments.spans.choose(instruments.changed_lines, counted=instruments.changed_lines)
    try:
        signal.signal(signal.SIGALRM, ring)
        fresh_call = dataclasses.replace(call, arguments=copy.deepcopy(call.arguments))
        signal.setitimer(signal.ITIMER_REAL, seconds, seconds)
        result = trial.run(fresh_call, instruments)
    except (Exception, _Alarm):
        result = DIED
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
    gc.collect()
    return TIMED_OUT if has_rung else result
