"""However a process in the parent's copy starts a child, that child imports the parent's code."""

import json
import os
import site
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

STARTS = """
import json, os, runpy, shutil, subprocess, sys, sysconfig
from pathlib import Path
from pytest_maremark.source.trees.imports import pins_for

checkout, tree = map(Path, sys.argv[1:])
pins = pins_for(tree, ["src/app/__init__.py", "src/app/__main__.py"], origin=checkout).with_own_interpreter()
python, script, seen = sys.executable, os.path.join(sysconfig.get_path("scripts"), "app"), {}
nested = "import subprocess, sys; subprocess.call([sys.executable, '-I', '-m', 'app'], env={})"
own_name = f"import sys; print(sys.executable[::-1] == {python[::-1]!r} and 'parent')"
with pins.applied():
    for name, command, options in [
        ("clean", [python, "-m", "app"], {"env": {}}),
        ("isolated", [python, "-I", "-m", "app"], {}),
        ("env -i", ["env", "-i", python, "-m", "app"], {}),
        ("shell", f"env -i '{python}' -E -m app", {"shell": True}),
        ("by name", "python -I -m app", {"shell": True}),
        ("script", [script], {"env": {"LANG": "C"}}),
        ("script in a shell", "PYTHONPATH=. app", {"shell": True}),
        ("script, cleaned", ["env", "-i", script], {}),
        ("relative", [os.path.relpath(python), "-I", "-m", "app"], {}),
        ("spawned", [python, "-I", "-m", "app"], {"close_fds": False}),
        ("grandchild", [python, "-I", "-c", nested], {"env": {}}),
        ("by path", [python, str(checkout / "src/app/__main__.py")], {"env": {}}),
        ("its name", [python, "-I", "-c", own_name], {}),
    ]:
        seen[name] = subprocess.check_output(command, text=True, **options).strip()
    os.system("python -I -m app > out")
    seen["system"] = Path("out").read_text().strip()
    assert subprocess.check_output(["/usr/bin/env"], env={"A": "1"}) == b"A=1\\n"
    before = pins.audit().foreign
    runpy.run_path(str(checkout / "src/app/__init__.py"))
    print(json.dumps([seen, before, pins.audit().foreign]))
"""


def test_a_child_runs_its_own_tree_and_a_file_of_the_checkout_is_noticed(project):
    project.commit({"src/app/__init__.py": "SIDE = 'parent'", "src/app/__main__.py": "import app; print(app.SIDE)"})
    project.git("clone", "-q", project.path, tree := project.outputs / "a")
    project.write({"src/app/__init__.py": "SIDE = 'patch'", "src/app/__main__.py": "print('patch')"})
    venv.create(home := project.outputs / "env", symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": home}))
    (packages / "app.pth").write_text(
        f"{project.path / 'src'}\nimport site; site.addsitedir({site.getsitepackages()[0]!r})"
    )
    (home / "bin/app").write_text(f"#!{home}/bin/python\nimport app.__main__")
    (home / "bin/app").chmod(0o755)
    variables = os.environ | {"PATH": f"{home / 'bin'}:{os.environ['PATH']}"}
    command = [home / "bin" / Path(sys.executable).name, "-c", STARTS, project.path, tree]
    seen, before, after = json.loads(subprocess.check_output(command, cwd=tree, env=variables))
    assert seen == dict.fromkeys(seen, "parent")
    assert (before, after) == ([], [str(project.path / "src/app/__init__.py")])
