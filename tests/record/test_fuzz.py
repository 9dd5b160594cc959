"""Damaged records, contracts, decisions and tickets give a result or a clear error, and never a traceback.

FUZZ_ROUNDS=5000 makes a longer search.
"""

import datetime
import json
import os
import random
import re
import shutil
from pathlib import Path

import pytest

from pytest_maremark.record import documents
from pytest_maremark.record.reader import MAX_LINE_BYTES
from tests.projects import cli

SAMPLES = Path(__file__).parents[1] / "samples" / "mmka_1"
ROUNDS = int(os.environ.get("FUZZ_ROUNDS", 150))
VALUES = [
    None,
    True,
    -1,
    0,
    1,
    2**63,
    10**400,
    1e-320,
    1e14,
    1e29,
    -1e29,
    0.5,
    "",
    "x",
    "\ud800",
    "\0",
    [],
    {},
    [[]],
    ["x"],
    {"x": 1},
]
PIECES = [
    b"\xff",
    b"\0",
    b"\n",
    b'"',
    b"{",
    b"[",
    b": ",
    b"- ",
    b"&a ",
    b"*a",
    b"!!python/name:os.system ",
    b"9" * 5000,
    b"\t",
]


def with_other_bytes(content, rng):
    start = rng.randrange(len(content))
    return content[:start] + rng.choice([b"", *PIECES]) + content[start + rng.choice([0, 1, 9, 10**7]) :]


def with_other_lines(content, rng):
    lines = content.splitlines(keepends=True)
    start = rng.randrange(len(lines))
    lines[start : start + rng.choice([0, 1, 50])] = rng.sample(lines, rng.randrange(2))
    return b"".join(lines)


def with_another_value(content, rng):
    """In one line, or in the same field of every line of its type."""
    lines = [json.loads(line) for line in content.splitlines()]
    kind = rng.choice(sorted({line["type"] for line in lines}))
    alike = [line for line in lines if line["type"] == kind]
    holder, value = rng.choice(alike), rng.choice(VALUES)
    key = rng.choice(list(holder))
    if rng.random() < 0.4:
        for line in alike:
            line[key] = value
    else:
        while isinstance(holder[key], dict | list) and holder[key] and rng.random() < 0.8:
            holder = holder[key]
            key = rng.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
        holder[key] = value
    return "".join(json.dumps(line) + "\n" for line in lines).encode()


def with_another_scalar(content, rng):
    found = rng.choice(list(re.finditer(rb"[\w.#/-]+", content)))
    return content[: found.start()] + json.dumps(rng.choice(VALUES)).encode() + content[found.end() :]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    shutil.copytree(SAMPLES, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    signed = re.search(r"signed_on: '(.*)'", (tmp_path / "ticket.yaml").read_text())[1]
    monkeypatch.setattr(documents, "today", lambda: datetime.date.fromisoformat(signed))
    return tmp_path


FREEZE = "freeze parent.jsonl patch.jsonl --contract contract.yaml"
COMMANDS = {
    "parent.jsonl": [FREEZE],
    "patch.jsonl": [
        f"{FREEZE} -v --junitxml out.xml",
        "report patch.jsonl out.{} --parent parent.jsonl --contract contract.yaml",
    ],
    "run.jsonl": ["report run.jsonl out.{}", "replay run.jsonl --dry-run", "policy run.jsonl -o out.json"],
    "contract.yaml": [FREEZE],
    "ticket.yaml": [f"{FREEZE} --ticket ticket.yaml"],
    "decision.json": ["sign decision.json --by a --reason b --expires {expires} -o out.yaml"],
}


def run(command, folder, suffix):
    (folder / "out.yaml").unlink(missing_ok=True)
    return cli(*command.format(suffix, expires=documents.today() + datetime.timedelta(7)).split())


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_works_on_the_clean_files(folder, name):
    for command in COMMANDS[name]:
        blocked = command.startswith("freeze") and "--ticket" not in command
        assert run(command, folder, "json").code == (1 if blocked else 0)


@pytest.mark.parametrize("name", COMMANDS)
def test_mutations(folder, name):
    clean = (folder / name).read_bytes()
    mutations = [
        with_other_bytes,
        with_other_lines,
        *[with_another_value if "jsonl" in name else with_another_scalar] * 4,
    ]
    for seed in range(ROUNDS):
        rng = random.Random(seed)
        (folder / name).write_bytes(rng.choice(mutations)(clean, rng))
        print("seed", seed)
        for command in COMMANDS[name]:
            result = run(command, folder, rng.choices(["json", "md", "html"], [4, 4, 1])[0])
            assert "maremark itself failed" not in result.output
            assert result.code in (0, 1, 4, 10, 11, 12)
            assert result.code != 4 or "maremark: error: " in result.output
            # The samples' patch has a slowdown, which only its ticket may let through.
            assert not (command.startswith("freeze") and "decision: accept" in result.output)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: b" " * MAX_LINE_BYTES + b"{}", "longer than 64 MiB"),
        (lambda: b'{"type":"note","text":"","x":' + b"[" * 10**6, "nested more than 64"),
        (lambda: b'{"type":"note","text":"","x":' + b"[" * 99 + b"]" * 99 + b"}", "nested more than 64"),
    ],
)
def test_limits(tmp_path, make, message):
    (tmp_path / "record").write_bytes(make())
    result = cli("report", tmp_path / "record", "-")
    assert result.code == 4
    assert "record:1: " in result.output
    assert message in result.output
