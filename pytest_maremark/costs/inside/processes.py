"""The metric `processes`: the commands that the project's code starts. `sends.py` compares the counts."""

import functools
import re
from collections.abc import Iterable, Sequence
from os import fsdecode
from typing import Any

from .tally import Hooks, barrier, note

NAME = "processes"
_PLACE_OF_THE_COMMAND = {"subprocess.Popen": 1, "os.posix_spawn": 1, "os.spawn": 2, "os.system": 0}


def shape_of(command: Any, strings: Iterable[str]) -> str:
    """Returns the program, and the first few arguments as far as the project's source spells them out."""
    given: Sequence[Any] = command if isinstance(command, list | tuple) else [command]
    given = given[2:3] if len(given) > 2 and given[1] == "-c" and fsdecode(given[0]).endswith("sh") else given
    program, *arguments = fsdecode(given[0]).split() if len(given) == 1 else map(fsdecode, given)
    shown = [re.split(r"[/\\]", program)[-1] if "=" not in program else "?"]
    words = {word for text in strings for word in text.split()}
    for argument in arguments[:3]:
        if not (re.fullmatch(r"-{0,2}[a-z][a-z-]*", argument) and argument in words):
            return " ".join([*shown, "..."])
        shown.append(argument)
    return " ".join(shown + ["..."] * (len(arguments) > 3))


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    shape = functools.partial(shape_of, arguments[_PLACE_OF_THE_COMMAND[event]])
    note(NAME, shape, counted_by=("subprocess",) if event == "os.posix_spawn" else ())


def _hook_sys(_: object) -> None:
    barrier.add_audit_hook({event: functools.partial(_audit, event) for event in _PLACE_OF_THE_COMMAND})


HOOKS: Hooks = {"sys": _hook_sys}
