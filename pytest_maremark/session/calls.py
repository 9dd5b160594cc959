"""Noting all the code that is called, by the cheapest means of this Python.

A callback for each call would cost five times more.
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
            self._seen: list[CodeType] = []
            self._events = (sys.monitoring.events.PY_START, sys.monitoring.events.PY_RESUME)
            self._tool = claim_tool_id()
            if self._tool is not None:
                for event in self._events:
                    sys.monitoring.register_callback(self._tool, event, self._note)
                sys.monitoring.set_events(self._tool, sum(self._events))
                sys.monitoring.restart_events()

        def _note(self, code: CodeType, offset: int) -> object:
            self._seen.append(code)
            return sys.monitoring.DISABLE

        def stop(self) -> list[CodeType] | None:
            """Returns None if other tools had taken every id."""
            if self._tool is None:
                return None
            sys.monitoring.set_events(self._tool, 0)
            for event in self._events:
                sys.monitoring.register_callback(self._tool, event, None)
            sys.monitoring.free_tool_id(self._tool)
            return self._seen

else:

    class Calls:
        """Notes calls in this thread and in those that start later, from its creation until `stop`."""

        def __init__(self) -> None:
            self._in_threads: dict[int, CodeType] = {}
            self._earlier = sys.getprofile(), threading.getprofile()
            threading.setprofile(self._note)
            self._profile = cProfile.Profile(subcalls=False, builtins=False)
            self._profile.enable(subcalls=False, builtins=False)

        def _note(self, frame: FrameType, event: str, _: object) -> None:
            if event == "call":
                self._in_threads[id(frame.f_code)] = frame.f_code

        def stop(self) -> list[CodeType] | None:
            """Returns None if another tool took the profiler's place."""
            is_whole = id(sys.getprofile()) == id(self._profile)
            self._profile.disable()
            sys.setprofile(self._earlier[0] if callable(self._earlier[0]) else None)
            threading.setprofile(self._earlier[1])
            seen = [entry.code for entry in self._profile.getstats() if isinstance(entry.code, CodeType)]
            return [*seen, *self._in_threads.copy().values()] if is_whole else None
