"""The ways in which a process in a copy could run the checkout's code past the finder. Standard library only."""

import _io
import _posixsubprocess
import io
import os
import sys

TYPE_CHECKING = False  # `typing` takes longer to import than all the rest
if TYPE_CHECKING:
    from typing import Any


def close_all(strays: set[str]) -> None:
    """A child may have a clean environment, or ignore it, and would then import the installed project."""
    _wrap(_posixsubprocess, "fork_exec", (0, 1, 4), 5)
    if hasattr(sys.modules.get("subprocess"), "_fork_exec"):
        _wrap(sys.modules["subprocess"], "_fork_exec", (0, 1, 4), 5)
    for name in filter(vars(os).__contains__, ("posix_spawn", "posix_spawnp", "execve", "execv", "system")):
        _wrap(os, name, (0, 1), 2)
    _notice(strays)


def _finder() -> "Any":
    return next((one for one in sys.meta_path if hasattr(one, "maremark_finder") and vars(one)["pythons"]), None)


def _wrap(module: "Any", name: str, words: tuple[int, ...], variables: int) -> None:
    """`words` are the places of the program, its arguments and its folder; `variables` is that of its environment."""
    original = getattr(module, name)

    def start(*given: "Any", **options: "Any") -> "Any":
        arguments, finder = list(given), _finder()
        for place, value in enumerate(given) if finder else ():
            if place in words:
                is_list = isinstance(value, list | tuple)
                arguments[place] = [_own(word, finder) for word in value] if is_list else _own(value, finder)
            elif place == variables:
                programs = arguments[1] if name.endswith("fork_exec") else arguments[:1]
                arguments[place] = _pinned(value, finder, programs, as_list=name.endswith("fork_exec"))
        if finder and name == "system" and (path := _own_path(os.environ.get("PATH", ""), finder)):
            import shlex

            arguments[0] = f"PATH={shlex.quote(path)}; {os.fsdecode(arguments[0])}"
        return original(*arguments, **options)

    start.__module__, start.__name__, start.__qualname__ = module.__name__, name, name
    if original in os.supports_fd:
        os.supports_fd.add(start)
    setattr(module, name, start)


def _own(word: "Any", finder: "Any") -> "Any":
    """Returns it with the tree's own Python and scripts, and its own copy of any file of the checkout."""
    if not isinstance(word, str | bytes | os.PathLike):
        return word
    text = given = os.fsdecode(word)
    users, own = (os.path.join(folder, "") for folder in finder.pythons)
    if text.startswith(".") and os.path.abspath(text).startswith(users):
        text = os.path.abspath(text)
    if users in text:
        import re

        def moved(found: "re.Match[str]") -> str:
            return own + found[1] if os.path.isfile(own + found[1]) else found[0]

        text = re.sub(rf"(?<![\w/.-]){re.escape(users)}([\w.-]+)", moved, text)
    elif "\0" not in text and (path := finder.counterpart(text)) and os.path.exists(path):
        text = path
    return word if text == given else os.fsencode(text) if isinstance(word, bytes) else text


def _own_path(path: str, finder: "Any") -> str | None:
    """Returns `PATH` with the tree's Python and scripts before the user's, or None if it is right as it is."""
    (users, own), folders = finder.pythons, path.split(os.pathsep)
    if users not in folders or own in folders:
        return None
    return os.pathsep.join([*folders[: folders.index(users)], own, *folders[folders.index(users) :]])


def _pinned(given: "Any", finder: "Any", programs: "list[Any]", *, as_list: bool) -> "Any":
    """Returns the child's environment. Only a shell or a script gets more variables, since it may name any Python."""
    if isinstance(given, list):
        named = dict(os.fsdecode(entry).partition("=")[::2] for entry in given)
    else:
        named = {os.fsdecode(key): os.fsdecode(text) for key, text in (os.environ if given is None else given).items()}
    pinned = named | ({"PATH": path} if (path := _own_path(named.get("PATH", ""), finder)) else {})
    program = next((os.fsdecode(path) for path in programs if not isinstance(path, int) and os.path.isfile(path)), "")
    if program and not program.startswith(finder.pythons[1]) and _is_a_shell_or_a_script(program):
        pinned |= finder.variables(named.get("PYTHONPATH", ""))
    if pinned == named:
        return given
    return [os.fsencode(f"{key}={text}") for key, text in pinned.items()] if as_list else pinned


def _is_a_shell_or_a_script(program: str) -> bool:
    if os.path.basename(program) in ("sh", "bash", "dash", "zsh") or not os.access(program, os.R_OK):
        return True
    with _io.FileIO(program) as file:
        return file.read(2) == b"#!"


def _notice(strays: set[str]) -> None:
    """`runpy`, and a loader that is given a path, open the file without asking a finder."""
    original = _io.open_code

    def open_code(path: str) -> "Any":
        folder, name = os.path.split(path)
        if os.path.basename(folder) == "__pycache__":
            folder, name = os.path.dirname(folder), f"{name.partition('.')[0]}.py"
        finder, source = _finder(), os.path.join(folder, name)
        if finder and (own := finder.counterpart(source)) and os.path.isfile(own) and os.path.isfile(source):
            with original(own) as ours, original(source) as theirs:
                if ours.read() != theirs.read():
                    strays.add(source)
        return original(path)

    _io.open_code = io.open_code = open_code
