"""Trees: private copies of a commit or of the working tree, each of which runs its own code and its own dependencies.

The user's checkout is only ever read. A run of the gate uses the files of this folder in this order:

1. `parents.py` finds the parent commit, and `scratch.py` makes the temporary folder for the trees.
2. `checkouts.py` makes each tree. `copies.py` writes its files, `exporting.py` gives it a git repository of its own,
   `objects.py` fetches what a partial clone lacks, and `identity.py` describes the tree for the record.
3. `builds.py` adds what no commit holds: the tree's own build, and the git-ignored files that `ignored.py` lists.
   `compiling.py` and `generated.py` say when one copy of such a file cannot serve both trees. They read the project
   through `source_texts.py`, and `recipes.py` and `scripts.py` find the places in it that write a file.
4. `imports.py` pins the project's modules, which `project_packages.py` finds, to one tree. `bootstrap/` and
   `interpreters.py` carry the import pins into child processes, and `auditing.py` checks that they held.
5. `dependencies.py` finds the distributions that the sides pin differently. `locks/` reads the files, `pin_choice.py`
   settles which of several counts, `dropping.py` finds what the patch no longer needs, and `environment.py` says what
   is installed. `installing.py` fetches a version through `uv.py` with the settings from `indexes.py`, and
   `private_packages.py` puts it into one tree.
6. Between runs, `restoring.py` puts the trees' files back, and `native.py` gives compiled libraries new pages.

Several files serve more than one step. `git.py` runs every git command of the controller, and `files.py` lists a tree
with or without git. `roles.py` tells what a file is for, and `outputs.py` recognises what earlier runs left behind.
`secrets.py` gathers the text that a record may show, and the values that it must mask.
"""
