"""Make a throwaway shop with four ordinary tests, patch it so that they still pass, and let the gate judge that."""

import subprocess
import sys
import tempfile
from pathlib import Path

CODE = """\
import functools


def list_orders(db):
    return db.execute("select item, name from orders join customers on customers.id = customer").fetchall()


def dedupe(items):
    return list(dict.fromkeys(items))


@functools.cache
def tax_table():
    return {cents: round(cents * 0.19) for cents in range(50_000)}


def with_tax(cents):
    return cents + tax_table()[cents]


def is_ours(host):
    return host == "shop.example" or host.endswith(".shop.example")
"""
PATCH = {
    'return db.execute("select item, name from orders join customers on customers.id = customer").fetchall()': """\
orders = db.execute("select item, customer from orders").fetchall()
    query = "select name from customers where id = ?"
    return [(item, db.execute(query, [customer]).fetchone()[0]) for item, customer in orders]""",
    "list(dict.fromkeys(items))": "[item for place, item in enumerate(items) if item not in items[:place]]",
    "@functools.cache\n": "",
    'host == "shop.example" or host.endswith(".shop.example")': 'host.endswith("shop.example")',
}
TESTS = '''\
import sqlite3

import pytest
import shop


@pytest.fixture
def db():
    db = sqlite3.connect(":memory:")
    db.executescript("""
        create table customers (id, name); insert into customers values (1, 'Ann'), (2, 'Bo');
        create table orders (item, customer); insert into orders values ('tea', 1), ('jam', 2), ('rye', 1), ('oil', 2);
    """)
    yield db
    db.close()


def test_list(db):
    assert ("jam", "Bo") in shop.list_orders(db)


def test_dedupe():
    assert shop.dedupe(["tea", "jam", "tea"]) == ["tea", "jam"]


def test_tax():
    assert shop.with_tax(100) == 119


def test_hosts():
    assert shop.is_ours("www.shop.example")
    assert not shop.is_ours("evil.example")
'''


def main():
    with tempfile.TemporaryDirectory() as name:
        folder, code = Path(name), CODE
        (folder / "shop.py").write_text(code, encoding="utf-8")
        (folder / "test_shop.py").write_text(TESTS, encoding="utf-8")
        settings = ["-c", "user.name=example", "-c", "user.email=example@example.com", "-c", "commit.gpgsign=false"]
        for command in (["init", "-q", "-b", "main"], ["add", "."], ["commit", "-qm", "Open the shop"]):
            subprocess.run(["git", *settings, *command], cwd=folder, check=True)
        for old, new in PATCH.items():
            code = code.replace(old, new)
        (folder / "shop.py").write_text(code, encoding="utf-8")
        gate = subprocess.run([sys.executable, "-m", "pytest", "--maremark-against=main"], cwd=folder, check=False)
    print(f"\nThe gate's exit code was {gate.returncode}. The code 1 means reject, which this patch deserves.")
    return gate.returncode != 1


if __name__ == "__main__":
    sys.exit(main())
