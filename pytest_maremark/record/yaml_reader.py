"""Reads the YAML of a contract or a ticket into plain data, and notes the line of each key for later messages.

People edit these files, and a patch may bring one along, so only a plain part of YAML is taken. Every scalar is read as
text, so that a SHA of only digits keeps its leading zeros, and the caller converts it to the type of its field.

`decision.py` defines both documents. A *contract* fixes the commits and seeds of two runs, and a *ticket* is a person's
signed acceptance of findings that block.
"""

from pathlib import Path
from typing import Any, NamedTuple

import yaml

from pytest_maremark.errors import MaremarkError

from .small_files import read_bytes
from .text import clip

_MAX_BYTES = 2**20
"""A larger file is refused. A contract or a ticket is far smaller."""

_MAX_NESTING = 16
"""Deeper nesting is refused, since the nodes are built and converted by recursion."""

_SPELLINGS_OF_NULL = ("~", "null", "Null", "NULL")


class YamlMapping(NamedTuple):
    """The content of a YAML file that has a mapping at its top."""

    fields: dict[str, Any]
    """The values are texts, and lists and dicts of them."""
    line_by_place: dict[str, int]
    """The line number of each key, by its place as msgspec writes it, such as `$.covers[0].id`."""


def read_mapping(path: Path | str, document_name: str) -> YamlMapping:
    """Reads a file of `key: value` lines. An error calls what was expected by `document_name`, such as "ticket"."""
    content = read_bytes(path, _MAX_BYTES)
    try:
        _refuse_aliases_and_deep_nesting(path, content)
        root = yaml.compose(content, Loader=yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise _not_valid_yaml(path, error) from None
    if not isinstance(root, yaml.MappingNode):
        raise MaremarkError(f"{path}:1: not a {document_name}: expected `key: value` lines")
    converter = _Converter(path)
    fields = converter.plain_data(root, "$")
    return YamlMapping(fields, converter.line_by_place)


def _refuse_aliases_and_deep_nesting(path: Path | str, content: bytes) -> None:
    """Checks the parser's events before any node is built. With aliases, a small file can stand for endless data."""
    depth = 0
    for event in yaml.parse(content, Loader=yaml.BaseLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            depth += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            depth -= 1
        if depth > _MAX_NESTING or isinstance(event, yaml.AliasEvent):
            line = _line_of(event.start_mark)
            raise MaremarkError(f"{path}:{line}: aliases, and nesting past {_MAX_NESTING} levels, are not read")


def _not_valid_yaml(path: Path | str, error: yaml.YAMLError) -> MaremarkError:
    """Returns the error to show for one of PyYAML's."""
    line = _line_of(getattr(error, "problem_mark", None))
    problem = getattr(error, "problem", None)
    if not problem:  # An error of the encoding has only a reason.
        reason = getattr(error, "reason", error)
        problem = f"{reason}; save it as UTF-8"
    return MaremarkError(f"{path}:{line}: not valid YAML: {problem}")


def _line_of(mark: Any) -> int:
    """Returns the number of the line that one of PyYAML's marks points to, counted from 1, or 1 without a mark."""
    return mark.line + 1 if mark else 1


class _Converter:
    """Turns the nodes of one file into plain data, and notes the line of each key on the way."""

    def __init__(self, path: Path | str) -> None:
        self._path = path
        self.line_by_place: dict[str, int] = {}

    def plain_data(self, node: yaml.Node, place: str) -> Any:
        if isinstance(node, yaml.SequenceNode):
            return [self.plain_data(item, f"{place}[{index}]") for index, item in enumerate(node.value)]
        if isinstance(node, yaml.MappingNode):
            return self._plain_dict(node, place)
        return _text_of(node)

    def _plain_dict(self, node: yaml.MappingNode, place: str) -> dict[str, Any]:
        fields = {}
        for key_node, value_node in node.value:
            key = _text_of(key_node)
            line = _line_of(key_node.start_mark)
            if key in fields:
                raise MaremarkError(f"{self._path}:{line}: the key {key!r} is given twice")
            place_of_value = f"{place}.{key}"
            self.line_by_place[place_of_value] = line
            fields[key] = self.plain_data(value_node, place_of_value)
        return fields


def _text_of(node: yaml.Node) -> str:
    """Returns the text of a scalar or a key. A null gives the empty text."""
    if isinstance(node, yaml.ScalarNode):
        is_unquoted = not node.style
        if is_unquoted and node.value in _SPELLINGS_OF_NULL:
            return ""
    # YAML can spell characters that UTF-8 cannot hold, and `clip` escapes them.
    return clip(str(node.value).strip(), _MAX_BYTES)
