"""Published pure-Python libraries, copied from the environment into a repository, with a little work for each."""

import ast
import importlib.util
import shutil
from pathlib import Path

from . import harness

SETUPS = {
    "hpack": """
from hpack import Decoder, Encoder
from hpack.hpack import decode_integer, encode_integer
HEADERS = [(":method", "GET"), (":path", "/a/b"), *((f"x-name-{n}", f"value {n}") for n in range(6))]
WIRE = Encoder().encode(HEADERS)
def first(): return Encoder().encode(HEADERS)
def second(): return Decoder().decode(WIRE)
def third(): return [decode_integer(bytes(encode_integer(n * 999, 5)), 5) for n in range(40)]
""",
    "pathspec": """
import pathspec, pathspec.util
LINES = ["*.py[co]", "/build/", "!keep.pyc", "docs/**/*.tmp", "a/*/b"]
FILES = [f"{folder}/{name}" for folder in ("build", "docs/x", "a/c") for name in ("b", "keep.pyc", "c.tmp")]
SPEC = pathspec.GitIgnoreSpec.from_lines(LINES)
def first(): return len(pathspec.GitIgnoreSpec.from_lines(LINES))
def second(): return list(SPEC.match_files(FILES))
def third(): return [pathspec.util.normalize_file(f"./{name}") for name in FILES]
""",
    "markdown_it": """
from markdown_it import MarkdownIt
from markdown_it.common.utils import escapeHtml, unescapeAll
TEXT = "# Title\\n\\nSome *words* and a [link](/a).\\n\\n- one\\n- `two`\\n"
PARSER = MarkdownIt()
def first(): return PARSER.render(TEXT)
def second(): return PARSER.renderInline("a **b** &amp; <c>")
def third(): return [escapeHtml(unescapeAll(f"a &lt; {n}")) for n in range(20)]
""",
    "yaml": """
import yaml
DATA = {"name": "x", "sizes": [1, 2.5], "on": None}
TEXT = yaml.dump(DATA)
def first(): return yaml.load(TEXT, yaml.SafeLoader)
def second(): return yaml.dump(DATA, Dumper=yaml.SafeDumper)
def third(): return len(list(yaml.scan(TEXT)))
""",
}


def copy_library(root, name):
    """Its `work.py` has three pieces of work, `first`, `second` and `third`."""
    home = Path(importlib.util.find_spec(name).origin).parent
    shutil.copytree(home, root / name, ignore=shutil.ignore_patterns("__pycache__", "*.so"))
    harness.write(root, {"pytest.ini": "[pytest]\npythonpath = . tests\n", "tests/work.py": SETUPS[name]})


def with_first_statement(source, line, statement):
    """In the function whose code starts at this line. None if that is no `def` with a body of its own lines."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.FunctionDef) and min(one.lineno for one in (node, *node.decorator_list)) == line:
            body = node.body[bool(ast.get_docstring(node)) :]
            if body and body[0].lineno > node.lineno and not getattr(body[0], "decorator_list", None):
                lines = source.splitlines(keepends=True)
                lines.insert(body[0].lineno - 1, f"{lines[body[0].lineno - 1][: body[0].col_offset]}{statement}\n")
                return "".join(lines)
    return None
