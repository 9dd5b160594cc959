"""Closes the ways in which a process in a tree could run the code of the user's checkout without asking the finder.

- A child process may have a clean environment, or ignore it, and would then import the installed project. So each
  function that starts a program is wrapped. The wrapper puts the tree's own Python, scripts and files in the place of
  the user's, and that Python needs no variable to be pinned.
- `runpy`, and a loader that is given a path, open a file without asking a finder. That cannot be redirected, so such a
  file is noted as a *stray*, which the audit reports.

This file uses the standard library only. Code that walks the stack skips our wrappers by the name of this file.

The *finder* is the `TreeFinder` of `sitecustomize.py`, which *pins* a process: it makes it import the project from one
tree. The *audit* (`trees/auditing.py`) checks afterwards that this held.
"""

import _io
import io
import os
import sys

TYPE_CHECKING = False  # `typing` takes longer to import than all the rest.
if TYPE_CHECKING:
    from typing import Any

# These are positions in `fork_exec(arguments, programs, close_fds, pass_fds, folder, environment, ...)`.
_FORK_EXEC_PATH_POSITIONS = (0, 1, 4)
_FORK_EXEC_PROGRAMS_POSITION = 1
_FORK_EXEC_ENVIRONMENT_POSITION = 5

# These functions of `os` take `(program, arguments, environment)`, or the first one or two of those.
_OS_FUNCTIONS = ("posix_spawn", "posix_spawnp", "execve", "execv", "system")
_OS_PATH_POSITIONS = (0, 1)
_OS_ENVIRONMENT_POSITION = 2

_WORD_ON_WINDOWS = r'(?:"[^"]*"|[^\s"])+'
"""This matches one word of a command line, in which quotes keep spaces."""

_SHELLS = ("sh", "bash", "dash", "zsh")
_SHEBANG = b"#!"


def close_all(strays: set[str]) -> None:
    """Wraps the functions that start a program or open a file of code. The wrappers add stray files to `strays`."""
    _wrap_open_code(strays)
    if sys.platform == "win32":
        _wrap_create_process()
        return
    import _posixsubprocess

    _wrap_starter(_posixsubprocess, "fork_exec", _FORK_EXEC_PATH_POSITIONS, _FORK_EXEC_ENVIRONMENT_POSITION)
    # If `subprocess` is loaded already, it may hold the original under a name of its own.
    subprocess = sys.modules.get("subprocess")
    if hasattr(subprocess, "_fork_exec"):
        _wrap_starter(subprocess, "_fork_exec", _FORK_EXEC_PATH_POSITIONS, _FORK_EXEC_ENVIRONMENT_POSITION)
    for name in _OS_FUNCTIONS:
        if name in vars(os):
            _wrap_starter(os, name, _OS_PATH_POSITIONS, _OS_ENVIRONMENT_POSITION)


def _active_finder() -> "Any":
    """Returns the `TreeFinder` of this process if its tree has an interpreter of its own, and otherwise None.

    The wrappers stay for the life of the process, while the finder may be replaced. So they look it up on every call.
    """
    for finder in sys.meta_path:
        if hasattr(finder, "maremark_finder") and vars(finder)["pythons"]:
            return finder
    return None


def _wrap_starter(module: "Any", name: str, path_positions: tuple[int, ...], environment_position: int) -> None:
    """Replaces a function that starts a program with one that starts it in the tree.

    `path_positions` are the positions of the program, its arguments and its folder among the function's arguments.
    """
    original = getattr(module, name)
    is_fork_exec = name.endswith("fork_exec")

    def start(*given: "Any", **options: "Any") -> "Any":
        finder = _active_finder()
        if finder is None:
            return original(*given, **options)

        arguments = list(given)
        for position, value in enumerate(given):
            if position in path_positions:
                if isinstance(value, list | tuple):
                    arguments[position] = [_redirected(word, finder) for word in value]
                else:
                    arguments[position] = _redirected(value, finder)
            elif position == environment_position:
                # The program comes before the environment, so it has been redirected already.
                programs = arguments[_FORK_EXEC_PROGRAMS_POSITION] if is_fork_exec else [arguments[0]]
                arguments[position] = _pinned_environment(value, finder, programs, as_list=is_fork_exec)

        if name == "system":  # It takes no environment, so the command itself has to set the path.
            search_path = _search_path_for_the_tree(os.environ.get("PATH", ""), finder)
            if search_path:
                import shlex

                arguments[0] = f"PATH={shlex.quote(search_path)}; {os.fsdecode(arguments[0])}"
        return original(*arguments, **options)

    start.__module__ = module.__name__
    start.__name__ = name
    start.__qualname__ = name
    if original in os.supports_fd:
        os.supports_fd.add(start)
    setattr(module, name, start)


def _wrap_create_process() -> None:
    """Does for Windows what `_wrap_starter` does. There, a program's arguments are one line of text."""
    winapi: Any = __import__("_winapi")
    original = winapi.CreateProcess

    def start(program: "str | None", line: str, *others: "Any") -> "Any":
        finder = _active_finder()
        if finder is None:
            return original(program, line, *others)
        *attributes_and_flags, environment, folder, startup = others
        # A shell and `multiprocessing` name their program apart. The first has a syntax of its own, and the second
        # hands its locks to that very process, which the tree's launcher would not pass on.
        if program is None:
            line = _redirected_line(line, finder)
        _users_folder, trees_folder = finder.pythons
        if not line.lstrip('"').startswith(trees_folder):  # Any other program may be the launcher of a script.
            variables = {name.upper(): value for name, value in _decoded_environment(environment).items()}
            environment = variables | finder.variables(variables.get("PYTHONPATH", ""))
        return original(program, line, *attributes_and_flags, environment, _redirected(folder, finder), startup)

    winapi.CreateProcess = start


def _redirected_line(line: str, finder: "Any") -> str:
    """Applies `_redirected` to each word of a command line of Windows that is an absolute path."""
    import re

    def redirected_word(word: "re.Match[str]") -> str:
        path = word[0].strip('"')
        if not os.path.isabs(path):
            return word[0]
        in_the_tree = _redirected(path, finder)
        return word[0] if in_the_tree == path else f'"{in_the_tree}"'

    return re.sub(_WORD_ON_WINDOWS, redirected_word, line)


def _redirected(word: "Any", finder: "Any") -> "Any":
    """Returns a word of a command with the tree's own Python and scripts, or its own copy of a file of the checkout.

    A word that needs no change is returned as the same object.
    """
    if not isinstance(word, str | bytes | os.PathLike):
        return word
    original_text = os.fsdecode(word)
    users_prefix, trees_prefix = (os.path.join(folder, "") for folder in finder.pythons)

    text = original_text
    # The user's Python may be named by a relative path, such as `.venv/bin/python`.
    if text.startswith(".") and os.path.abspath(text).startswith(users_prefix):
        text = os.path.abspath(text)

    if users_prefix in text:
        text = _with_the_trees_programs(text, users_prefix, trees_prefix)
    elif "\0" not in text:
        counterpart = finder.counterpart(text)
        if counterpart and os.path.exists(counterpart):
            text = counterpart

    if text == original_text:
        return word
    return os.fsencode(text) if isinstance(word, bytes) else text


def _with_the_trees_programs(text: str, users_prefix: str, trees_prefix: str) -> str:
    """Replaces each program in the folder of the user's Python that the tree has too, anywhere in the text."""
    import re

    def counterpart(match: "re.Match[str]") -> str:
        trees_program = trees_prefix + match[1]
        return trees_program if os.path.isfile(trees_program) else match[0]

    return re.sub(rf"(?<![\w/.-]){re.escape(users_prefix)}([\w.-]+)", counterpart, text)


def _search_path_for_the_tree(search_path: str, finder: "Any") -> str | None:
    """Returns `PATH` with the tree's Python and scripts before the user's, or None if it is right as it is."""
    users_folder, trees_folder = finder.pythons
    folders = search_path.split(os.pathsep)
    if users_folder not in folders or trees_folder in folders:
        return None
    folders.insert(folders.index(users_folder), trees_folder)
    return os.pathsep.join(folders)


def _pinned_environment(given: "Any", finder: "Any", programs: "list[Any]", *, as_list: bool) -> "Any":
    """Returns the environment for a child, which runs the first of `programs` that exists.

    Any child gets the tree's Python on its `PATH`. Only a shell or a script also gets the variables of the import pins,
    since it may name any Python. With `as_list`, a changed environment is returned in the form that `fork_exec` takes.
    """
    variables = _decoded_environment(given)
    pinned = dict(variables)
    search_path = _search_path_for_the_tree(variables.get("PATH", ""), finder)
    if search_path:
        pinned["PATH"] = search_path

    _users_folder, trees_folder = finder.pythons
    program = _first_existing(programs)
    if program and not program.startswith(trees_folder) and _is_a_shell_or_a_script(program):
        pinned |= finder.variables(variables.get("PYTHONPATH", ""))

    if pinned == variables:
        return given
    if as_list:
        return [os.fsencode(f"{name}={value}") for name, value in pinned.items()]
    return pinned


def _decoded_environment(given: "Any") -> dict[str, str]:
    """Returns an environment as texts. It is given as a mapping, as a list of `NAME=VALUE`, or as None for our own."""
    if isinstance(given, list):
        variables = {}
        for entry in given:
            name, _, value = os.fsdecode(entry).partition("=")
            variables[name] = value
        return variables
    mapping = os.environ if given is None else given
    return {os.fsdecode(name): os.fsdecode(value) for name, value in mapping.items()}


def _first_existing(programs: "list[Any]") -> str:
    """Returns the path of the first program that exists, or an empty text. A file descriptor is passed over."""
    for program in programs:
        if not isinstance(program, int) and os.path.isfile(program):
            return os.fsdecode(program)
    return ""


def _is_a_shell_or_a_script(program: str) -> bool:
    """Returns whether a program may start a Python of its own choice. One that cannot be read is taken for a script."""
    if os.path.basename(program) in _SHELLS or not os.access(program, os.R_OK):
        return True
    with _io.FileIO(program) as file:
        return file.read(len(_SHEBANG)) == _SHEBANG


def _wrap_open_code(strays: set[str]) -> None:
    """Has `io.open_code` note each file of another checkout that it opens, if the tree's version of it differs."""
    original = _io.open_code

    # This runs for every module that is imported, so its steps are not put into functions of their own.
    def open_code(path: str) -> "Any":
        folder, name = os.path.split(path)
        if os.path.basename(folder) == "__pycache__":  # Bytecode stands for its source.
            folder = os.path.dirname(folder)
            name = f"{name.partition('.')[0]}.py"
        source = os.path.join(folder, name)

        finder = _active_finder()
        counterpart = finder.counterpart(source) if finder else None
        if counterpart and os.path.isfile(counterpart) and os.path.isfile(source):
            with original(counterpart) as trees_file, original(source) as opened_file:
                if trees_file.read() != opened_file.read():
                    strays.add(source)
        return original(path)

    _io.open_code = open_code
    io.open_code = open_code
