"""A program that imports one module, and writes down what that cost.

Its arguments are those of `main`. It loads no other module before that import, since the project would then get that
module for free. That is why it has plain tuples, and quotes its annotations.
"""

import os
import sys
import time
from types import FrameType

TYPE_CHECKING = False  # importing `typing` here would hide that the project does
if TYPE_CHECKING:
    from typing import Any

    CostsByLine = dict[tuple[str, int], tuple[float, list[str]]]
    """By path and line, the microseconds that the line took and the modules that it loaded."""

_SCHEDULER_STATISTICS = "/proc/self/schedstat"
"""On Linux, the second number in this file is the nanoseconds that the process has waited for a core."""


def _waited_ns() -> int:
    """Returns the time that this process has spent waiting for a core, or 0 where the system does not tell."""
    if sys.platform != "linux" or not os.path.exists(_SCHEDULER_STATISTICS):
        return 0
    with open(_SCHEDULER_STATISTICS, "rb") as file:
        return int(file.read().split()[1])


def _line_tracer(tree: str, costs: "CostsByLine") -> "Any":
    """Returns a trace function that charges each top-level line of the project's modules with what it costs.

    It runs in the timed import, so it calls no helpers.
    """

    def on_call(frame: FrameType, *_: object) -> "Any":
        file = frame.f_code.co_filename
        if frame.f_code.co_name != "<module>" or not file.startswith(tree):
            return None
        if "site-packages" in file[len(tree) :]:  # an environment may lie inside the tree
            return None
        path = file[len(tree) + 1 :].replace(os.sep, "/")
        running_line = 0
        line_began_ns = 0
        known_modules = set(sys.modules)

        def on_line(frame: FrameType, *_: object) -> "Any":
            """Charges the line that has just ended, if any, and starts to time the next."""
            nonlocal running_line, line_began_ns
            if running_line:
                microseconds, loaded_modules = costs.get((path, running_line), (0, []))
                microseconds += (time.perf_counter_ns() - line_began_ns) / 1e3
                new_keys = []
                if len(sys.modules) != len(known_modules):
                    new_keys = [key for key in sys.modules if key not in known_modules]
                known_modules.update(new_keys)
                # A project can put any key into `sys.modules`, but the answer must be a literal.
                new_modules = [key for key in new_keys if type(key) is str]
                costs[path, running_line] = microseconds, loaded_modules + new_modules
            running_line = frame.f_lineno
            line_began_ns = time.perf_counter_ns()
            return on_line

        return on_line

    return on_call


def main(module_name: str, import_root: str, tree: str, purpose: str, answer_file: str) -> None:
    """Imports the module from the folder `import_root`, writes the answer as a Python literal, and exits.

    The answer is a tuple of the microseconds, the number of modules that were loaded, and the costs by line. The last
    is empty unless `purpose` is "lines".
    """
    costs_by_line: CostsByLine = {}
    sys.path.insert(0, import_root)
    tracer = _line_tracer(tree, costs_by_line) if purpose == "lines" else None
    sys.settrace(tracer)
    modules_before = len(sys.modules)
    # The wall time encloses both readings of the waits. A wait outside it would make the result too small, or negative.
    began_ns = time.perf_counter_ns()
    waited_before_ns = _waited_ns()
    __import__(module_name)
    waited_ns = _waited_ns() - waited_before_ns
    microseconds = (time.perf_counter_ns() - began_ns - waited_ns) / 1e3
    sys.settrace(None)
    with open(answer_file, "w", encoding="ascii") as file:
        new_module_count = len(sys.modules) - modules_before
        file.write(ascii((microseconds, new_module_count, costs_by_line)))
    os._exit(0)  # without waiting for the project's threads, or running its exit handlers


if __name__ == "__main__":
    main(*sys.argv[1:])
