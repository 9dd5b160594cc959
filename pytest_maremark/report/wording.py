"""Ids, keywords and lists, as they appear in a sentence."""

import re
import sys
from collections import Counter
from collections.abc import Iterable, Sequence

# A list within a sentence shows this many names, so that it stays about one line long.
_NAMES_IN_A_SENTENCE = 4
_LAST_ASCII_CODE = 127
# An escaped backslash is matched too, so that what follows it is not taken for an escape.
_ESCAPE = r"\\(\\|x[0-9a-f]{2}|u[0-9a-f]{4}|U[0-9a-f]{8})"


def without_file(node_id: str) -> str:
    """Returns what follows the file in a node id, or the whole id if nothing does."""
    _, _, name = node_id.partition("::")
    return name or node_id


def short_names(ids: Iterable[str]) -> dict[str, str]:
    """Returns a readable name for each node id. It lacks the file, unless another id would then have the same name."""
    tails = {node_id: without_file(node_id) for node_id in ids}
    uses = Counter(tails.values())
    names = {}
    for node_id, tail in tails.items():
        is_distinct = uses[tail] == 1
        names[node_id] = readable(tail if is_distinct else node_id)
    return names


def readable(test_id: str) -> str:
    """Restores the letters that pytest has escaped in the id of a parameter. A command needs the id as it was."""
    return re.sub(_ESCAPE, _unescaped, test_id)


def _unescaped(match: re.Match[str]) -> str:
    escape = match[0]
    hex_digits = escape[2:]
    if not hex_digits:
        return escape
    code = int(hex_digits, 16)
    if _LAST_ASCII_CODE < code <= sys.maxunicode and chr(code).isprintable():
        return chr(code)
    return escape


def as_words(keyword: str) -> str:
    """Returns a verdict or a status such as `not_slower` with spaces."""
    return keyword.replace("_", " ")


def join_nonempty(separator: str, parts: Iterable[str | None]) -> str:
    return separator.join(part for part in parts if part)


def first_few(names: Sequence[str], limit: int = _NAMES_IN_A_SENTENCE) -> str:
    """Lists the first names and counts the others, as in "a, b, and 3 more"."""
    text = ", ".join(names[:limit])
    if len(names) > limit:
        text += f", and {len(names) - limit:,} more"
    return text


def join_with_and(words: Sequence[str]) -> str:
    """Lists one or more words, as in "a, b and c"."""
    if len(words) == 1:
        return words[0]
    return f"{', '.join(words[:-1])} and {words[-1]}"
