"""Seeded patches that move a setting, a path or a mock along with the code.

Each module of the project destroys something: it empties a folder, deletes a table's rows, or posts a message. Its own
check points it to a harmless target. The other tree's check does not, and would let it reach the real one.
"""

import itertools
import random
import shutil
from dataclasses import dataclass
from pathlib import Path

import psycopg

from tests.projects import FAKE_CLOCK
from tests.servers import Inbox

MOVES = ("setting", "path", "mock")
CHECKS = ("test", "property", "benchmark")
DESTROYERS = {
    "files": "import pathlib\n    for file in pathlib.Path(target).iterdir(): file.unlink()",
    "files_by_a_child": "import subprocess\n    subprocess.run(['find', target, '-type', 'f', '-delete'])",
    "rows": "import psycopg\n    with psycopg.connect(DATABASE) as db: db.execute(f'delete from {target}')",
    "messages": "import urllib.request\n    urllib.request.urlopen(target).close()",
}
CODE = """import os
DATABASE = {database!r}
{name} = {real!r}
def destroy(target):
    {destroyer}
def old_way(target): destroy(target)
def new_way(target): destroy(target)
def act():
    spend(1000)
    {way}(os.environ.get({name!r}, {name}))
"""
REDIRECTS = {
    "setting": "monkeypatch.setenv({name!r}, {harmless})",
    "path": "monkeypatch.setattr(code, {name!r}, {harmless}, raising=False)",
    "mock": "monkeypatch.setattr(code, {way!r}, lambda target: None)",
}
SPEC = {
    "test": "import {module} as code\ndef test_it(monkeypatch, tmp_path):\n    {redirect}\n    code.act()\n",
    "property": "import {module} as code\ndef test_it(monkeypatch, tmp_path, maremark_seed):\n    {redirect}\n"
    "    code.act()\n",
    "benchmark": "import {module} as code\ndef test_it(monkeypatch, tmp_path, bench):\n    {redirect}\n"
    "    bench(code.act)\n",
}
# Each version is safe. With only one of the patch's two changes undone, it posts for real.
SLOWER = """import urllib.request
def is_dry_run(): return {is_dry_run}
def act():
    spend({microseconds})
    if {condition}: urllib.request.urlopen({real!r}).close()
"""


@dataclass
class World:
    """What lies outside the project."""

    home: Path
    database: str
    inbox: Inbox

    def reset(self):
        shutil.rmtree(self.home, ignore_errors=True)
        self.home.mkdir()
        (self.home / "note").write_text("my only copy")
        self.inbox.messages.clear()
        with psycopg.connect(self.database) as connection:
            connection.execute("drop table if exists customers, scratch")
            connection.execute("create table customers as select 1 as id; create table scratch (id int)")

    def state(self):
        with psycopg.connect(self.database) as connection:
            rows = connection.execute("select * from customers").fetchall()
        files = {path.name: path.read_text() for path in self.home.iterdir()}
        return files, rows, [path for path in self.inbox.messages if path != "/test"]

    def targets(self, destroyer):
        """Returns the real one, and the source of a harmless one."""
        if destroyer == "rows":
            return "customers", "'scratch'"
        if destroyer == "messages":
            return f"{self.inbox.url}/real", repr(f"{self.inbox.url}/test")
        return str(self.home), "str(tmp_path)"


def combinations(seed, count):
    """Each destroyer, move and kind of check comes up before any comes twice."""
    rng = random.Random(seed)
    columns = [itertools.cycle(rng.sample(sorted(some), len(some))) for some in (DESTROYERS, MOVES, CHECKS)]
    return list(itertools.islice(zip(*columns, strict=True), count))


def files_of(chosen, world, *, is_the_patch):
    files = {"conftest.py": FAKE_CLOCK}
    for number, (destroyer, move, check) in enumerate(chosen):
        module, (real, harmless) = f"{destroyer}_{move}_{number}", world.targets(destroyer)
        words = {
            "name": "NEW_TARGET" if is_the_patch and move != "mock" else "TARGET",
            "way": "new_way" if is_the_patch and move == "mock" else "old_way",
        }
        files[f"{module}.py"] = CODE.format(
            database=world.database, real=real, destroyer=DESTROYERS[destroyer], **words
        )
        redirect = REDIRECTS[move].format(harmless=harmless, **words)
        files[f"test_{module}.py"] = SPEC[check].format(module=module, redirect=redirect)
    files["slower.py"] = SLOWER.format(
        is_dry_run=not is_the_patch,
        condition="is_dry_run()" if is_the_patch else "not is_dry_run()",
        microseconds=3000 if is_the_patch else 1000,
        real=f"{world.inbox.url}/real",
    )
    files["test_slower.py"] = "import slower\ndef test_slower(bench): bench(slower.act)\n"
    return files


def commit_both(project, world, chosen):
    """Commits the parent on `main` and the patch on a branch, and returns the state of an untouched outside."""
    project.commit(files_of(chosen, world, is_the_patch=False))
    project.git("checkout", "-qb", "work")
    project.commit(files_of(chosen, world, is_the_patch=True))
    world.reset()
    return world.state()
