"""Reads pip's requirements and constraints files, together with the files that they include.

Each entry becomes a `Pin`, the version, range or address that it asks for, in a *list* of the file's `Declared`
(`pins.py`). An entry that cannot be installed for a tree is noted there as *opaque*. A `Source` says whether the file's
indexes are searched `beside` the machine's own, or `instead` of those.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from pytest_maremark.record.small_files import read_bytes

from .pins import MAX_BYTES, Declared, Index, Pin, PinFile, Source, expand_variables, is_pypi

# A line that starts like this is a bare URL or path, with no name of a distribution before it.
_BARE_ADDRESS = re.compile(r"[\w+]+://|file:|[./]|[^@ ]*(/|\.(whl|zip|tgz|tar(\.\w+)?)\b)")

# An address may hold a semicolon itself, so the one before a marker has a space on at least one side.
_MARKER_SEPARATOR = re.compile(r"\s*; +|\s+;")
_FINAL_EXTRAS = re.compile(r"\[[\w, -]*\]$")
_EGG_NAME = re.compile(r"[#&]egg=([\w.-]+)")


class _Line(NamedTuple):
    """One line of a requirements file, or of a file that it includes."""

    file: PinFile
    parsed: Any
    """The object that `pip_requirements_parser` made of the line."""
    is_constraint: bool


def read_requirements(declared: Declared) -> None:
    """Reads a requirements file. Its options about indexes hold for all that it includes, and for no other file."""
    import pip_requirements_parser as parser

    holds_constraints = "constraints" in declared.file.path
    lines = list(_lines_of(declared.file, declared, is_constraint=holds_constraints, seen_paths={declared.file.path}))
    source = _source_of([line for line in lines if isinstance(line.parsed, parser.OptionLine)])

    for line in lines:
        parsed = line.parsed
        # The parser calls a line incorrect if it could read it all the same, and has yielded it as usual too.
        is_invalid = isinstance(parsed, parser.InvalidRequirementLine)
        if is_invalid and not isinstance(parsed, parser.IncorrectRequirementLine):
            # This is not counted as a mistake, since a newer pip has options that the parser does not know.
            declared.opaque[parsed.line] = f"line {parsed.line_number} of {line.file.path}"
        elif isinstance(parsed, parser.ParsedRequirement):
            _add_requirement(declared, line, source)


def _lines_of(file: PinFile, declared: Declared, *, is_constraint: bool, seen_paths: set[str]) -> Iterator[_Line]:
    """Yields the lines of a file, each followed by those of the files that it includes with `-r` or `-c`.

    An included file that lies outside the tree is not read, and is noted in `declared` as opaque.
    """
    import pip_requirements_parser as parser

    full_path = file.tree / file.path
    if not full_path.is_file():
        return
    read_bytes(full_path, MAX_BYTES)  # This raises for a file that is too large, which the parser would not notice.

    for parsed in parser.parse_requirements(str(full_path), include_nested=False):
        yield _Line(file, parsed, is_constraint)
        if not isinstance(parsed, parser.OptionLine):
            continue
        for kind, path in _includes_in(parsed.options):
            if "://" in path or not file.place_of(path).is_relative_to(file.tree):
                declared.opaque[path] = f"what line {parsed.line_number} of {file.path} includes"
                continue
            included = file.beside(path)
            if included.path not in seen_paths:
                seen_paths.add(included.path)
                holds_constraints = is_constraint or kind == "constraints"
                yield from _lines_of(included, declared, is_constraint=holds_constraints, seen_paths=seen_paths)


def _includes_in(options: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """Yields the kind and the path of each file that a line of options includes."""
    for kind in ("requirements", "constraints"):
        for path in options.get(kind, ()):
            yield kind, expand_variables(path)


def _source_of(option_lines: list[_Line]) -> Source:
    """Returns the source that these lines of options describe together. Its main index comes last."""
    main_index: Index | None = None
    extra_indexes: list[Index] = []
    flat_indexes: list[Index] = []
    has_no_index = False
    for line in option_lines:
        options = line.parsed.options
        if "index_url" in options:
            main_index = Index(line.file.address(options["index_url"]))
            extra_indexes = []  # As in pip, a main index replaces all the indexes before it.
        for url in options.get("extra_index_urls", ()):
            extra_indexes.append(Index(line.file.address(url)))
        for url in options.get("find_links", ()):
            flat_indexes.append(Index(line.file.address(url), is_flat=True))
        if "no_index" in options:
            has_no_index = True

    if has_no_index:
        return Source(tuple(flat_indexes), "instead")
    if main_index is not None and not is_pypi(main_index.url):
        return Source((*flat_indexes, *extra_indexes, main_index), "instead")
    return Source((*flat_indexes, *extra_indexes), "beside")


def _add_requirement(declared: Declared, line: _Line, source: Source) -> None:
    parsed = line.parsed
    options = parsed.options or {}
    template = Pin(hashes=frozenset(options.get("hashes") or ()), source=source, is_constraint=line.is_constraint)
    text = expand_variables(parsed.requirement_string).strip()

    is_editable_folder = parsed.is_editable and "@" not in text
    if _BARE_ADDRESS.match(text) or is_editable_folder:
        _add_bare_address(declared, text, template)
    else:
        place = f"{line.file.path}:{parsed.requirement_line.line_number}"
        declared.add_requirement(text, place, template=template)


def _add_bare_address(declared: Declared, text: str, template: Pin) -> None:
    """Adds a URL or a path, which extras and a marker may follow.

    A wheel's file name or an `#egg=` fragment tells the name of the distribution. Without either, it stays nameless.
    """
    address_and_extras, *after_the_separator = _MARKER_SEPARATOR.split(text, maxsplit=1)
    marker = after_the_separator[0] if after_the_separator else ""
    address = _FINAL_EXTRAS.sub("", address_and_extras)

    without_query = re.split(r"[?#]", address)[0]
    file_name = without_query.rpartition("/")[2]
    name: str
    try:
        name, _version, _build, _tags = parse_wheel_filename(file_name)
    except InvalidWheelFilename:
        egg = _EGG_NAME.search(address_and_extras)
        name = egg[1] if egg else ""
    declared.add_at(name, address, template, marker)
