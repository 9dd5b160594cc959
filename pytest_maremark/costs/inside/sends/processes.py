"""Counting the commands that the project's code starts, for the metric `processes`.

Python raises an audit event for each, so no library needs a hook.

A *shape* is a command without its values, so that commands of one kind are counted together. `note` of `tally.py` does
the counting.
"""

import functools
import re
from collections.abc import Iterable, Sequence
from os import fsdecode
from typing import Any

from .keys import Key, key_of
from .library_hooks import Hooks
from .tally import Sent, barrier, note

NAME = "processes"
_POSITION_OF_THE_COMMAND = {"subprocess.Popen": 1, "os.posix_spawn": 1, "os.spawn": 2, "os.system": 0}
"""By audit event, which of the event's arguments is the command."""
_MOST_SHOWN_ARGUMENTS = 3
"""A shape has at most this many arguments. The first few tell one kind of command from another."""
_LEAST_ARGUMENTS_OF_A_BATCH = 40
"""A command for one item seldom has so many, even with all its options."""
_SUBCOMMAND_OR_OPTION = r"-{0,2}[a-z][a-z-]*"


def shape_of(command: Any, strings: Iterable[str]) -> str:
    """Returns a command without its values, as in `git show ...`.

    That is the program, and its first few arguments as far as they are words of `strings`, the project's string
    literals. This runs in an audit hook, so it calls no helpers.
    """
    parts: Sequence[Any] = command if isinstance(command, list | tuple) else [command]
    has_a_script = len(parts) > 2 and parts[1] == "-c"
    if has_a_script and fsdecode(parts[0]).endswith("sh"):
        parts = parts[2:3]  # of `sh -c SCRIPT`, only the script says what runs
    if len(parts) == 1:
        program, *arguments = fsdecode(parts[0]).split()
    else:
        program, *arguments = map(fsdecode, parts)

    # A script may begin with `NAME=value`, which is no program, and may be a secret.
    program_name = "?" if "=" in program else re.split(r"[/\\]", program)[-1]
    words_in_source: set[str] = set()
    for text in strings:
        words_in_source |= set(text.split())

    shown = [program_name]
    for argument in arguments[:_MOST_SHOWN_ARGUMENTS]:
        is_fixed = re.fullmatch(_SUBCOMMAND_OR_OPTION, argument) and argument in words_in_source
        if not is_fixed:
            return " ".join(shown) + " ..."
        shown.append(argument)
    if len(arguments) > _MOST_SHOWN_ARGUMENTS:
        return " ".join(shown) + " ..."
    return " ".join(shown)


def _on_audit_event(event: str, arguments: tuple[Any, ...]) -> None:
    command = arguments[_POSITION_OF_THE_COMMAND[event]]
    # `subprocess` may start its process with `posix_spawn`, after it has raised an event of its own.
    counted_by = ("subprocess",) if event == "os.posix_spawn" else ()
    note(Sent(NAME, functools.partial(shape_of, command), lambda: _key_of(command), counted_by=counted_by))


def _key_of(command: Any) -> Key:
    """A command is taken to look up all that its arguments name, unless they are so many that they are a batch."""
    parts = command if isinstance(command, list | tuple) else [command]
    if len(parts) >= _LEAST_ARGUMENTS_OF_A_BATCH:
        return ()
    return key_of(["\0".join(map(fsdecode, parts))])


def _add_audit_hook(_: object) -> None:
    handlers = {event: functools.partial(_on_audit_event, event) for event in _POSITION_OF_THE_COMMAND}
    barrier.add_audit_hook(handlers)


HOOKS: Hooks = {"sys": _add_audit_hook}
"""`sys` is always loaded, so this hook runs at once."""
