"""A Python line counter against `wc`, and a regular expression that is kept in a subprocess."""

import re
import shutil

import pytest

from pytest_maremark import command, isolated


def count_lines(path):
    with open(path, "rb") as file:
        return sum(1 for _ in file)


@pytest.mark.skipif(not shutil.which("wc"), reason="needs wc")
@pytest.mark.parametrize("lines", [100, 1_000_000])
def test_count_lines(bench, tmp_path, lines):
    path = tmp_path / "log.txt"
    path.write_bytes(b"a line of a log file\n" * lines)
    wc = command("wc", "-l", parse=lambda output: int(output.split()[0]), timeout=10)
    assert bench.compare({"python": count_lines, "wc": wc}, path, work=(path.stat().st_size, "B")) == lines


def only_words(text):
    return all(word.isalnum() for word in text.split(" "))


def only_words_by_regex(text):
    """Backtracks without end on a long word that is followed by a bad character."""
    return re.fullmatch(r"([a-z0-9]+ ?)+", text) is not None


def test_only_words(bench):
    bench.compare(
        {"split": only_words, "regex": isolated(only_words_by_regex, timeout=5)}, "some plain words " * 20 + "x"
    )
