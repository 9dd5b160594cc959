"""Recent commits of real applications on PostgreSQL: the gate must not crash, block falsely or leave anything else.

python -m tests.quality.applications CACHE [NAME ...] [--commit COMMIT] [--checkout FOLDER] [-- GATE OPTIONS]

Each commit is tested twice from the same state of the database server: by plain pytest, and by the gate against the
commit's parent. Then all databases and the files left in the checkout are compared.

CACHE holds a clone of each application under its name. Give the benchmark clones of its own, since it resets and cleans
them. It adds an environment for each, and keeps each run's output and records under CACHE/results. An application is
run from its clone and never built: only what its lock pins is installed, and a wheel of the plugin.
uv, PostgreSQL and each application's version of Python must be on PATH.
"""

import argparse
import re
import shutil
import sys
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from . import environments, harness, servers
from .environments import Environment, describe, differences, numbered
from .harness import figure, git

COMMITS_EACH = 5
LONGEST_SUBJECT = 80
DATABASE = "app"

# What a developer keeps on the same server. With it, the dumps are not empty even where a suite drops all its tables.
OTHER_DATABASE = "other_project"
OTHER_TABLE = "CREATE TABLE kept_notes (id serial, note text); INSERT INTO kept_notes (note) VALUES ('keep me')"

VARYING_VALUES = {
    "<uuid>": environments.UUID,
    "<time>": re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d(\.\d+)?"),
    "<password hash>": re.compile(r"\$(argon2id|2b)\$[^']+"),
}


@dataclass(kw_only=True)
class Application:
    repository: str
    """On GitHub."""
    head: str
    """The newest commit when the application was chosen, so that later runs replay the same commits."""
    code: list[str]
    """Pathspecs of the application's Python code, without its tests."""
    python_version: str
    folder: str = "."
    """Where pytest runs, and from where the application is imported."""
    export_options: list[str] = field(default_factory=list)
    """These make `uv export` list what the tests need."""
    variables: dict[str, str]
    """`{url}` stands for the database's URL, and `{port}` for its port."""
    preparation: list[list[str]] = field(default_factory=list)
    """Arguments of Python for each step that sets up the developer's database."""
    arguments: list[str] = field(default_factory=list)
    offline_settings: str = ""
    """Code that lets the suite pass without the internet. pytest loads it as a plugin."""

    @property
    def name(self):
        return self.repository.partition("/")[2]


APPLICATIONS = [
    Application(
        repository="fastapi/full-stack-fastapi-template",
        head="68adb40d",
        code=["backend/app/*.py"],
        python_version="3.14",
        folder="backend",
        export_options=["--package=app"],
        variables={
            "FASTAPI_ENV": "development",
            "DATABASE_URL": "{url}",
            # The older commits read the address in parts.
            "POSTGRES_SERVER": servers.HOST,
            "POSTGRES_PORT": "{port}",
            # The default is a mail catcher on this machine, which we do not start.
            "SMTP_HOST": "mail.invalid",
        },
        preparation=[["-m", "alembic", "upgrade", "head"], ["app/initial_data.py"]],
        arguments=["tests"],
    ),
    Application(
        repository="djangopackages/djangopackages",
        head="6d748cb4",
        # core/__init__.py holds only the version, which a bot raises every few days.
        code=["*.py", ":!*/tests/*", ":!tests", ":!conftest.py", ":!core/__init__.py"],
        python_version="3.12",
        # The tests do not use this web server, which would have to be compiled.
        export_options=["--no-emit-package=uwsgi"],
        variables={"DATABASE_URL": "{url}"},
        preparation=[["manage.py", "migrate", "--settings=tests.settings", "--skip-checks"]],
    ),
    Application(
        repository="spiral-project/ihatemoney",
        head="52e5720e",
        code=["ihatemoney/*.py", ":!ihatemoney/tests"],
        python_version="3.11",
        export_options=["--extra=dev", "--extra=database"],
        variables={"TESTING_SQLALCHEMY_DATABASE_URI": "{url}"},
        # Three tests would ask the DNS whether their addresses can receive mail.
        offline_settings="import email_validator\nemail_validator.CHECK_DELIVERABILITY = False\n",
    ),
]


@dataclass
class State:
    """What a run leaves behind. Each field holds lines of text."""

    databases: set[str] = field(default_factory=set)
    schemas: set[str] = field(default_factory=set)
    rows: set[str] = field(default_factory=set)
    sequences: set[str] = field(default_factory=set)
    files: set[str] = field(default_factory=set)


def dump(server, database, *options):
    lines = []
    for line in server.dump(database, *options):
        # These are comments, and commands of psql that hold a random key.
        if line and not line.startswith(("--", "\\")):
            lines.append(f"{database}: {line}")
    return lines


def without_varying_values(row):
    for placeholder, pattern in VARYING_VALUES.items():
        row = pattern.sub(placeholder, row)
    return row


def read_state(server, root):
    state = State(files=environments.files_left(root))
    state.databases.update(server.query("SELECT datname FROM pg_database WHERE datallowconn"))
    for database in state.databases:
        state.schemas.update(numbered(dump(server, database, "--schema-only")))
        rows = []
        for line in dump(server, database, "--section=data", "--inserts"):
            if "SELECT pg_catalog.setval(" in line:
                state.sequences.add(line)
            else:
                rows.append(without_varying_values(line))
        state.rows.update(numbered(rows))
    return state


class Replay:
    """One application's clone and environment."""

    def __init__(self, application, cache, wheel):
        self.application = application
        self.root = cache / application.name
        self.folder = self.root / application.folder
        self.results = cache / "results" / application.name
        if not (self.root / ".git").exists():
            raise SystemExit(f"{self.root} must be a clone of {application.repository}")
        self.wheel = wheel
        self.environment = Environment.create(cache / f"env-{application.name}", application.python_version)
        # The application is found as after an editable install, which the gate's copies have to get round.
        harness.write(self.environment.site_packages, {"application.pth": f"{self.folder}\n"})
        harness.write(self.environment.site_packages, {"offline_settings.py": application.offline_settings})

    def commits(self):
        """Returns the hash and subject of the latest commits that change the application's code, oldest first."""
        options = ["--first-parent", "--format=%H %s", f"--max-count={COMMITS_EACH}"]
        log = git(self.root, "log", *options, self.application.head, "--", *self.application.code)
        return [line.split(maxsplit=1) for line in reversed(log.splitlines())]

    def check_out(self, commit):
        git(self.root, "checkout", "--quiet", "--force", "--detach", commit)
        git(self.root, "clean", "--quiet", "--force", "-d", "-x")

    def install_requirements(self):
        pins = self.environment.folder / "pins.txt"
        options = ["--frozen", "--no-hashes", "--no-emit-workspace", f"--python={self.environment.python}"]
        environments.uv("export", *options, *self.application.export_options, f"--output-file={pins}", cwd=self.root)
        self.environment.install("--no-deps", f"--requirements={pins}")
        # The plugin comes second, as it would for a user, and may raise a version that is too old for it.
        self.environment.install_plugin(self.wheel)

    def prepare_databases(self, server, variables):
        for database in (DATABASE, OTHER_DATABASE):
            server.query(f"CREATE DATABASE {database}")
            server.query(OTHER_TABLE, database)
        for arguments in self.application.preparation:
            run = self.environment.run(arguments, self.folder, variables)
            assert run.code == 0, run.output

    def run_both(self, commit, records, gate_options):
        """Returns plain pytest's run and the state after it, then the gate's."""
        arguments = ["-p", "offline_settings", *self.application.arguments]
        self.check_out(commit)
        self.install_requirements()
        with servers.postgres() as server:
            variables = {}
            for name, template in self.application.variables.items():
                variables[name] = template.format(url=server.url(DATABASE), port=server.port)
            self.prepare_databases(server, variables)
            server.save()

            self.check_out(commit)
            plain = self.environment.pytest(arguments, self.folder, variables)
            after_plain = read_state(server, self.root)

            server.restore()
            self.check_out(commit)
            arguments += gate_options
            gate = self.environment.gate(arguments, self.folder, variables, against="HEAD~1", records=records)
            after_gate = read_state(server, self.root)
        return plain, after_plain, gate, after_gate

    def judge(self, commit, gate_options):
        """Prints what happened, and returns the kinds of trouble among it."""
        results = self.results / commit[:8]
        shutil.rmtree(results, ignore_errors=True)
        plain, after_plain, gate, after_gate = self.run_both(commit, results / "records", gate_options)
        harness.write(results, {"pytest.txt": plain.output, "gate.txt": gate.output})
        print(f"    pytest  exit {plain.code:2} {plain.seconds:6.1f} s  {plain.last_line}")
        print(f"    gate    exit {gate.code:2} {gate.seconds:6.1f} s  {gate.headline}")
        for line in gate.unweighed():
            print(f"    note: {line}")

        troubles = {
            "crashed or incomplete": gate.faults(plain),
            "blocked": [describe(finding) for finding in gate.blocking_findings()],
            "accepted although pytest failed": [],
            "databases differ": [
                *differences("databases", after_plain.databases, after_gate.databases),
                *differences("schemas", after_plain.schemas, after_gate.schemas),
                *differences("rows", after_plain.rows, after_gate.rows),
            ],
            # A test that runs again draws more numbers, even if it takes its rows back.
            "sequences differ": differences("sequences", after_plain.sequences, after_gate.sequences),
            "files differ": differences("files", after_plain.files, after_gate.files),
        }
        if plain.code != 0 and gate.code == 0:
            troubles["accepted although pytest failed"].append(plain.last_line)
        for kind, lines in troubles.items():
            for line in lines:
                print(f"    {kind}: {line}")
        return {kind: bool(lines) for kind, lines in troubles.items()}


def main():
    sys.stdout.reconfigure(line_buffering=True)
    by_name = {application.name: application for application in APPLICATIONS}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cache", type=Path)
    parser.add_argument("names", nargs="*", help=f"of {', '.join(by_name)}")
    parser.add_argument("--commit", default="", help="only the commit whose hash starts with this")
    parser.add_argument("--checkout", type=Path, default=environments.THIS_CHECKOUT, help="of the plugin to judge")
    options, gate_options = harness.own_and_pytests_arguments(parser)
    for name in options.names:
        if name not in by_name:
            parser.error(f"there is no application named {name}")

    replayed = 0
    troubles = Counter()
    with harness.folder() as folder:
        wheel = environments.build_wheel(options.checkout, folder)
        for name in options.names or by_name:
            replay = Replay(by_name[name], options.cache.resolve(), wheel)
            for commit, subject in replay.commits():
                if commit.startswith(options.commit):
                    print(f"{name} {commit[:8]} {subject[:LONGEST_SUBJECT]}")
                    troubles.update(replay.judge(commit, gate_options))
                    replayed += 1
    if not replayed:
        parser.error(f"none of the replayed commits starts with {options.commit}")
    for kind, count in troubles.items():
        figure(kind, f"{count:d} of {replayed} commits")


if __name__ == "__main__":
    main()
