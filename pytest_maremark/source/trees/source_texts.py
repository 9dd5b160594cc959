"""The text of a project's own files, which tells whether the project uses or generates an ignored file."""

import functools
import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path

# A larger file is taken for data, and is not searched.
_MAX_SOURCE_BYTES = 2**20

_CODE_AND_CONFIGURATION = (".py", ".toml", ".ini", ".cfg")


class SourceTexts:
    """The text of some files under one folder. Nothing is read before it is needed."""

    def __init__(self, folder: Path, paths: Sequence[str]) -> None:
        self.folder = folder
        self.paths = paths

    @functools.cached_property
    def texts(self) -> dict[str, str]:
        """Maps each path to its text. `.gitignore` files are left out, since they name files without using them."""
        return {path: self.text(path) for path in self.paths if not path.endswith(".gitignore")}

    def text(self, path: str) -> str:
        """Returns the text of a file, or an empty text if it is missing or large.

        The text of a link is its target in quotes, so that the link mentions its target as code would.
        """
        file = self.folder / path
        if file.is_symlink():
            return f'"{os.readlink(file)}"'
        if not file.is_file() or file.stat().st_size > _MAX_SOURCE_BYTES:
            return ""
        return file.read_text(encoding="utf-8", errors="replace")

    def mentions(self, path: str) -> bool:
        """Returns whether code, configuration, a link, the command line or the environment has a part of this path."""
        pattern = _pattern_for_any_part_of(path)
        for source_path, text in self.texts.items():
            may_use_files = source_path.endswith(_CODE_AND_CONFIGURATION) or (self.folder / source_path).is_symlink()
            if may_use_files and pattern.search(text):
                return True
        # The sign makes a bare value look like a setting, which is what the pattern expects.
        return any(pattern.search(f"={value}") for value in (*sys.argv[1:], *os.environ.values()))


def _pattern_for_any_part_of(path: str) -> re.Pattern[str]:
    """Returns a pattern for any name in the path, or a glob such as `*.csv`, in quotes, in a path or in a setting."""
    alternatives = [re.escape(name) for name in path.strip("/").split("/")]
    suffixes = Path(path).suffixes
    if suffixes:
        alternatives.append(re.escape(f"*{suffixes[-1]}"))
    any_part = "|".join(alternatives)
    return re.compile(rf"""["'/=] ?({any_part})(["'/]|$)""", re.MULTILINE)
