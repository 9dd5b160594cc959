"""pip's requirements and constraints files, with what they include."""

import re
from collections.abc import Iterator
from typing import Any

from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from pytest_maremark.record.small_files import read_bytes

from .pins import MAX_BYTES, Declared, Index, Pin, PinFile, Source, expanded, is_pypi

_ADDRESS = re.compile(r"[\w+]+://|file:|[./]|[^@ ]*(/|\.(whl|zip|tgz|tar(\.\w+)?)\b)")


def read_requirements(declared: Declared) -> None:
    """Its options hold for all that it includes, and for no other file."""
    import pip_requirements_parser as parser

    lines = list(_lines(declared, declared.file, "constraints" in declared.file.path, {declared.file.path}))
    source = _source([(file, line.options) for file, line, _ in lines if isinstance(line, parser.OptionLine)])
    for file, line, is_constraint in lines:
        if isinstance(line, parser.InvalidRequirementLine) and not isinstance(line, parser.IncorrectRequirementLine):
            # A newer pip has options that the parser does not know.
            declared.opaque[line.line] = f"line {line.line_number} of {file.path}"
        elif isinstance(line, parser.ParsedRequirement):
            hashes = frozenset((line.options or {}).get("hashes") or ())
            like = Pin(hashes=hashes, source=source, is_constraint=is_constraint)
            text = expanded(line.requirement_string).strip()
            if _ADDRESS.match(text) or (line.is_editable and "@" not in text):
                _add_address(declared, text, like)
            else:
                declared.add_requirement(text, f"{file.path}:{line.requirement_line.line_number}", like=like)


def _lines(
    declared: Declared, file: PinFile, is_constraint: bool, seen: set[str]
) -> Iterator[tuple[PinFile, Any, bool]]:
    import pip_requirements_parser as parser

    if not (file.tree / file.path).is_file():
        return
    read_bytes(file.tree / file.path, MAX_BYTES)
    for line in parser.parse_requirements(str(file.tree / file.path), include_nested=False):
        yield file, line, is_constraint
        options = line.options if isinstance(line, parser.OptionLine) else {}
        for kind in ("requirements", "constraints"):
            for path in map(expanded, options.get(kind, ())):
                if "://" in path or not file.place_of(path).is_relative_to(file.tree):
                    declared.opaque[path] = f"what line {line.line_number} of {file.path} includes"
                elif (inner := file.beside(path)).path not in seen:
                    seen.add(inner.path)
                    yield from _lines(declared, inner, is_constraint or kind == "constraints", seen)


def _source(options: list[tuple[PinFile, dict[str, Any]]]) -> Source:
    main, extra, flat, is_off = list[Index](), list[Index](), list[Index](), False
    for file, given in options:
        if "index_url" in given:
            main, extra = [Index(file.address(given["index_url"]))], []
        extra += [Index(file.address(url)) for url in given.get("extra_index_urls", ())]
        flat += [Index(file.address(url), is_flat=True) for url in given.get("find_links", ())]
        is_off |= "no_index" in given
    main = [index for index in main if not is_pypi(index.url)]
    return Source(tuple(flat if is_off else [*flat, *extra, *main]), "instead" if is_off or main else "beside")


def _add_address(declared: Declared, text: str, like: Pin) -> None:
    address, *marker = re.split(r"\s*; +|\s+;", text, maxsplit=1)
    address, egg = re.sub(r"\[[\w, -]*\]$", "", address), re.search(r"[#&]egg=([\w.-]+)", address)
    try:
        name: str = parse_wheel_filename(re.split(r"[?#]", address)[0].rpartition("/")[2])[0]
    except InvalidWheelFilename:
        name = egg[1] if egg else ""
    declared.add_at(name, address, like, "".join(marker))
