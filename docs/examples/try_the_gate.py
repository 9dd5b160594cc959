"""Make a throwaway repository, slow one function down among harmless edits, and let the gate judge the patch."""

import subprocess
import sys
import tempfile
from pathlib import Path

CODE = """\
def parse_header(line):
    name, _, value = line.partition(":")
    return name.strip().lower(), value.strip()


def parse_body(lines):
    return sorted(word for line in lines for word in line.split())


def parse(text):
    head, _, body = text.partition("\\n\\n")
    return dict(map(parse_header, head.splitlines())), parse_body(body.splitlines())


def dump(headers):
    return "\\n".join(f"{name}: {value}" for name, value in headers.items())
"""
PATCH = {
    "def parse_header": "import re\n\n\ndef parse_header",
    'name, _, value = line.partition(":")': 'name, value = re.compile(":").split(line, 1)',
    "word for line in lines for word in": "one for line in lines for one in",
    'head, _, body = text.partition("\\n\\n")': 'head, body = text.split("\\n\\n", 1)',
    "headers.items()": "sorted(headers.items())",
}
TESTS = """\
import message


def test_parse(bench):
    head = "".join(f"Header-{n}: value\\n" for n in range(40))
    bench(message.parse, head + "\\n" + "a few words\\n" * 100)


def test_headers_have_no_case():
    assert message.parse("To: me\\n\\nhello")[0] == {"to": "me"}
"""


def main():
    with tempfile.TemporaryDirectory() as name:
        folder, code = Path(name), CODE
        (folder / "message.py").write_text(code, encoding="utf-8")
        (folder / "test_message.py").write_text(TESTS, encoding="utf-8")
        settings = ["-c", "user.name=example", "-c", "user.email=example@example.com", "-c", "commit.gpgsign=false"]
        for command in (["init", "-q", "-b", "main"], ["add", "."], ["commit", "-qm", "Parse messages"]):
            subprocess.run(["git", *settings, *command], cwd=folder, check=True)
        for old, new in PATCH.items():
            code = code.replace(old, new)
        (folder / "message.py").write_text(code, encoding="utf-8")
        gate = subprocess.run([sys.executable, "-m", "pytest", "--maremark-against=main"], cwd=folder, check=False)
    print(f"\nThe gate's exit code was {gate.returncode}; 1 is reject, which this patch deserves.")
    return gate.returncode != 1


if __name__ == "__main__":
    sys.exit(main())
