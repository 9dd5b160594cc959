"""Reads the files that say which distributions a tree needs, in which version, and from where.

`reading.py` knows which files hold dependency pins, and hands each to its reader. Every reader fills a `Declared` of
`pins.py`, so the code outside this folder sees one model and no format.

- `requirements.py` reads pip's requirements and constraints files, and `pylock.py` the standard lock file.
- `projects.py` reads a project's own ranges in `pyproject.toml`, `setup.cfg` and `setup.py`. For the last,
  `setup_script.py` finds the texts in the script.
- `uv_files.py`, `poetry_files.py`, `pdm_files.py` and `pipenv_files.py` each read one tool's lock, and its settings.
- `entries.py` has what those readers share.

`conda.py` stands apart. It only names what a patch changes in conda's files, since nothing is fetched for them.
"""
