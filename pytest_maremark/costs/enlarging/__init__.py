"""The search for an input on which the patch falls far behind the parent, for `../metrics/growth.py`.

It starts from a kept call, which is here called a *subject*. A *slot* is a place in the call's arguments that can be
made larger. A *recipe* says how to enlarge some slots, and makes the same input on both trees at any *count*. Many
recipes are tried at one small count, and the most promising are followed to larger counts.

The search itself runs in the gate:

    schedule.py        shares out the effort among the subjects, and between trying and following
    subjects.py        holds what is known of a subject, and ranks the recipes that were tried on it
    proposals.py       proposes recipes, with `likely_texts.py` and `random_texts.py`
    backtracking.py    finds texts on which a changed regular expression is slow, with `patterns.py`
    lone_patterns.py   tries each new or changed pattern by itself, with no call at all
    batches.py         tries a batch of recipes on both trees
    following.py       raises the count of one recipe, and watches its curve (`curves.py`)
    findings.py        confirms and reports what that shows, in the words of `describing.py`

The inputs are made in the sandboxed forks that hold the call:

    trials.py          has the trials that the gate sends there
    slots.py           finds the slots
    recipes.py         carries a recipe out, with `containers.py` for collections, `tables.py` for arrays and frames,
                       `lengths.py` for parts that must agree, and `files.py` for what a call reads
    building.py        repeats a statement of a whole test, which enlarges the state that the test builds

`database.py` and `row_copies.py` stand apart. They enlarge a test's database, for `../more_rows.py`.
"""
