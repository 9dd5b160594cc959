"""Lists all the code that is called, by the cheapest means that this version of Python has.

From Python 3.12, `sys.monitoring` reports each piece of code once, and is then switched off for it. Before that, the
compiled profiler of `cProfile` keeps the list. A callback for each call would cost five times more.
"""

import cProfile
import sys
import threading
from types import CodeType, FrameType

if sys.version_info >= (3, 12):
    from .monitoring import claim_tool_id

    class Calls:
        """Notes calls in every thread, from its creation until `stop`."""

        def __init__(self) -> None:
            self._called: list[CodeType] = []
            self._events = (sys.monitoring.events.PY_START, sys.monitoring.events.PY_RESUME)
            self._tool = claim_tool_id()
            if self._tool is None:
                return
            for event in self._events:
                sys.monitoring.register_callback(self._tool, event, self._on_call)
            sys.monitoring.set_events(self._tool, sum(self._events))  # Each event is one bit.
            sys.monitoring.restart_events()  # An earlier instance has switched off the code that it saw.

        def _on_call(self, code: CodeType, offset: int) -> object:
            self._called.append(code)
            return sys.monitoring.DISABLE

        def stop(self) -> list[CodeType] | None:
            """Returns the code that was called, or None if other tools had taken every id of `sys.monitoring`."""
            if self._tool is None:
                return None
            sys.monitoring.set_events(self._tool, 0)
            for event in self._events:
                sys.monitoring.register_callback(self._tool, event, None)
            sys.monitoring.free_tool_id(self._tool)
            return self._called

else:

    class Calls:
        """Notes calls in this thread and in those that start later, from its creation until `stop`."""

        def __init__(self) -> None:
            self._called_in_other_threads: dict[int, CodeType] = {}
            """The key is the code's identity. `cProfile` sees only its own thread, so the others get a callback."""
            self._earlier_profiler = sys.getprofile()
            self._earlier_profiler_of_threads = threading.getprofile()
            threading.setprofile(self._on_event_in_another_thread)
            self._profile = cProfile.Profile(subcalls=False, builtins=False)
            self._profile.enable(subcalls=False, builtins=False)

        def _on_event_in_another_thread(self, frame: FrameType, event: str, _: object) -> None:
            if event == "call":
                self._called_in_other_threads[id(frame.f_code)] = frame.f_code

        def stop(self) -> list[CodeType] | None:
            """Returns the code that was called, or None if another tool has taken the profiler's place."""
            is_complete = id(sys.getprofile()) == id(self._profile)
            self._profile.disable()
            # A compiled profiler leaves an object that cannot be called, so `setprofile` cannot put it back.
            sys.setprofile(self._earlier_profiler if callable(self._earlier_profiler) else None)
            threading.setprofile(self._earlier_profiler_of_threads)
            called = [entry.code for entry in self._profile.getstats() if isinstance(entry.code, CodeType)]
            if not is_complete:
                return None
            # The other threads may still be adding to their dictionary.
            return [*called, *self._called_in_other_threads.copy().values()]
