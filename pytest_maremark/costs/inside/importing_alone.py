"""A program that imports one module, and writes down what that cost. It imports nothing else before that."""

import os
import sys
import time
from types import FrameType

TYPE_CHECKING = False  # importing `typing` here would hide that the project does
if TYPE_CHECKING:
    from typing import Any


def _microseconds() -> float:
    """Without the time spent waiting for a core, where the system tells it."""
    now = time.perf_counter_ns()
    if os.path.exists("/proc/self/schedstat"):
        with open("/proc/self/schedstat", "rb") as file:
            now -= int(file.read().split()[1])
    return now / 1e3


def _by_line(tree: str, lines: "dict[tuple[str, int], tuple[float, list[str]]]") -> "Any":
    """Returns a tracer that charges each line of the project's modules with its time and the modules that it loads."""

    def on_call(frame: FrameType, *_: object) -> "Any":
        file = frame.f_code.co_filename
        if frame.f_code.co_name != "<module>" or not file.startswith(tree) or "site-packages" in file[len(tree) :]:
            return None
        path, line, since, known = file[len(tree) + 1 :].replace(os.sep, "/"), 0, 0, set(sys.modules)

        def on_line(frame: FrameType, *_: object) -> "Any":
            nonlocal line, since
            if line:
                spent, loaded = lines.get((path, line), (0, []))
                spent += (time.perf_counter_ns() - since) / 1e3
                new = [name for name in sys.modules if name not in known] if len(sys.modules) != len(known) else []
                known.update(new)
                lines[path, line] = spent, loaded + [name for name in new if type(name) is str]
            line, since = frame.f_lineno, time.perf_counter_ns()
            return on_line

        return on_line

    return on_call


def main(name: str, root: str, tree: str, purpose: str, answer: str) -> None:
    lines: dict[tuple[str, int], tuple[float, list[str]]] = {}
    sys.path.insert(0, root)
    sys.settrace(_by_line(tree, lines) if purpose == "lines" else None)
    known, start = len(sys.modules), _microseconds()
    __import__(name)
    spent = _microseconds() - start
    sys.settrace(None)
    with open(answer, "w", encoding="ascii") as file:
        file.write(ascii((spent, len(sys.modules) - known, lines)))
    os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
