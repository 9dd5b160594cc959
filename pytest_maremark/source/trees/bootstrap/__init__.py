"""The code that makes every Python process of a run import the project from the tree under test.

This folder is put on `PYTHONPATH`, so each Python loads `sitecustomize.py` at start-up, which installs an import
finder. In a tree that has an interpreter of its own, the finder also loads `maremark_escapes.py`. That file covers what
no finder sees: a child process with another environment, and a file that is run by its path.

Both files run before the project's code, and outside this package. So they use the standard library only.
"""
