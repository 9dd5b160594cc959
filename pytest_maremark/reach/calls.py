"""Which code has been called, by the cheapest means of this Python. A callback for each call costs five times more."""

import cProfile
import sys
from types import CodeType

if sys.version_info >= (3, 12):
    from ..session.monitoring import claim_tool_id

    class Calls:
        def __init__(self) -> None:
            self._seen: list[CodeType] = []
            self._tool = claim_tool_id()
            for event in (sys.monitoring.events.PY_START, sys.monitoring.events.PY_RESUME):
                if self._tool is not None:
                    sys.monitoring.register_callback(self._tool, event, self._note)

        def _note(self, code: CodeType, offset: int) -> object:
            self._seen.append(code)
            return sys.monitoring.DISABLE

        def start(self) -> None:
            if self._tool is not None:
                sys.monitoring.set_events(self._tool, sys.monitoring.events.PY_START | sys.monitoring.events.PY_RESUME)
                sys.monitoring.restart_events()

        def stop(self) -> list[CodeType] | None:
            """None if other tools have taken every id."""
            if self._tool is None:
                return None
            sys.monitoring.set_events(self._tool, 0)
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
