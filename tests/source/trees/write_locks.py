"""Has uv, Poetry, PDM and Pipenv write the locks in tests/samples/locks. All four must be on the path.

python -m tests.source.trees.write_locks
"""

import os
import subprocess
import tempfile
from pathlib import Path

from tests.wheels import publish_two_indexes, served

SAMPLES = Path(__file__).parents[2] / "samples/locks"
INDEXES = "http://indexes.invalid"
"""In a sample, in place of the address of the folder that `publish_two_indexes` fills."""

_PROJECT = '[project]\nname = "app"\nversion = "1"\nrequires-python = ">=3.11"\ndependencies = ["codec==1"]\n'
_UV = (
    _PROJECT
    + '[tool.uv.sources]\ncodec = {index = "ours"}\n[[tool.uv.index]]\nname = "ours"\nurl = "URL"\nexplicit = true\n'
)
_PDM = _PROJECT + '[[tool.pdm.source]]\nname = "ours"\nurl = "URL"\ninclude_packages = ["codec"]\n'
_POETRY = (
    "[tool.poetry]\npackage-mode = false\n[tool.poetry.group.fast.dependencies]\n"
    'codec = {version = "1", source = "ours"}\n'
    '[[tool.poetry.source]]\nname = "ours"\nurl = "URL"\npriority = "explicit"\n'
)
_PIPENV = (
    '[[source]]\nname = "ours"\nurl = "URL"\nverify_ssl = false\n[fast]\ncodec = {version = "==1", index = "ours"}\n'
)
TOOLS = {
    "uv": ("pyproject.toml", _UV, "uv.lock", ["uv", "lock"]),
    "uv-pylock": ("pyproject.toml", _UV, "pylock.toml", ["uv", "export", "--output-file=pylock.toml", "--no-header"]),
    "poetry": ("pyproject.toml", _POETRY, "poetry.lock", ["poetry", "lock"]),
    "pdm": ("pyproject.toml", _PDM, "pdm.lock", ["pdm", "lock"]),
    "pdm-urls": ("pyproject.toml", _PDM, "pdm.lock", ["pdm", "lock", "--strategy=static_urls"]),
    "pdm-pylock": ("pyproject.toml", _PDM, "pylock.toml", ["pdm", "lock", "--lockfile=pylock.toml"]),
    "pipenv": ("Pipfile", _PIPENV, "Pipfile.lock", ["pipenv", "lock"]),
}


def main():
    with tempfile.TemporaryDirectory() as top, served(top) as address:
        publish_two_indexes(Path(top))
        variables = {"PDM_CHECK_UPDATE": "0", "PDM_USE_VENV": "0", "POETRY_VIRTUALENVS_CREATE": "0", "WORKON_HOME": top}
        variables |= {f"{tool}_CACHE_DIR": f"{top}/cache-{tool}" for tool in ("UV", "POETRY", "PDM", "PIPENV")}
        for tool, (project, text, lock, command) in TOOLS.items():
            (folder := Path(top, tool)).mkdir()
            (folder / project).write_text(text.replace("URL", f"{address}/private"))
            own = {"PDM_LOCK_FORMAT": "pylock"} if tool == "pdm-pylock" else {}
            subprocess.run(command, cwd=folder, env=os.environ | variables | own, check=True)
            (SAMPLES / tool).mkdir(exist_ok=True)
            for name in (project, lock):
                (SAMPLES / tool / name).write_text((folder / name).read_text().replace(address, INDEXES))


if __name__ == "__main__":
    main()
