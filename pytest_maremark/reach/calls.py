"""Which code has been called, by the cheapest means of this Python. A callback for each call costs five times more."""

import cProfile
import sys
from types import CodeType

if sys.version_info >= (3, 12):
    _TOOL_ID = 4  # none of those that Python reserves for debuggers, coverage and profilers

    class Calls:
        def __init__(self) -> None:
            self._seen: list[CodeType] = []
            sys.monitoring.use_tool_id(_TOOL_ID, "maremark")
            for event in (sys.monitoring.events.PY_START, sys.monitoring.events.PY_RESUME):
                sys.monitoring.register_callback(_TOOL_ID, event, self._note)

        def _note(self, code: CodeType, offset: int) -> object:
            self._seen.append(code)
            return sys.monitoring.DISABLE

        def start(self) -> None:
            sys.monitoring.set_events(_TOOL_ID, sys.monitoring.events.PY_START | sys.monitoring.events.PY_RESUME)
            sys.monitoring.restart_events()

        def stop(self) -> list[CodeType] | None:
            sys.monitoring.set_events(_TOOL_ID, 0)
            seen, self._seen = self._seen, []
            return seen

else:

    class Calls:
        def __init__(self) -> None:
            self._profile = cProfile.Profile(subcalls=False, builtins=False)

        def start(self) -> None:
            self._profile.enable(subcalls=False, builtins=False)

        def stop(self) -> list[CodeType] | None:
            """None if another tool took its place."""
            is_whole = id(sys.getprofile()) == id(self._profile)
            self._profile.disable()
            seen = [entry.code for entry in self._profile.getstats() if isinstance(entry.code, CodeType)]
            self._profile.clear()
            return seen if is_whole else None
