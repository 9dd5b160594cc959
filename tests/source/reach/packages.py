"""Tracing a package's checks and judging their reach, without pytest and without git."""

import gc
import importlib
import os
import pickle
import sys
import warnings
from types import SimpleNamespace

from pytest_maremark.source.reach.changes import edits_between, to_be_watched
from pytest_maremark.source.reach.index import Index
from pytest_maremark.source.reach.proof import Proof, Surroundings
from pytest_maremark.source.reach.tracing import Trace, Tracer
from pytest_maremark.source.spec.layout import Layout, SpecRules
from pytest_maremark.source.trees.checkouts import Checkout

# The test's package needs these. Each fork would otherwise import them anew, and some under the tracer.
for library in ("concurrent.futures.thread", "ctypes", "pkgutil"):
    importlib.import_module(library)


def write_tree(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return Checkout(
        SimpleNamespace(project=""), "patch", folder, {name: ("", text) for name, text in files.items()}, None
    )


def in_a_fork(tree, work):
    """Returns what `work` returns in a process that imports from this tree."""
    reading, writing = os.pipe()
    with warnings.catch_warnings(action="ignore"):
        child = os.fork()
    if not child:
        try:
            gc.freeze()  # A collection, or the tracer's search for functions, would copy every page of the suite.
            os.chdir(tree.folder)
            sys.path.insert(0, str(tree.folder))
            sys.meta_path[:] = [finder for finder in sys.meta_path if "pytest" not in type(finder).__module__]
            sys.dont_write_bytecode = True
            with open(writing, "wb") as pipe:
                pickle.dump(work(), pipe)
        finally:
            os._exit(0)
    os.close(writing)
    with open(reading, "rb") as pipe:
        answer = pickle.load(pipe)
    os.waitpid(child, 0)
    return answer


def outcome_of(check):
    try:
        return repr(getattr(importlib.import_module("test_it"), check)())
    except Exception as error:
        return f"raises {type(error).__name__}"


def judged(parent, patch, checks):
    """Returns those that meet a change, when all run in this order in one process."""
    index, layout = Index(patch.folder), Layout(list(parent.entries | patch.entries), SpecRules())
    edits = list(edits_between(parent, patch, index))

    def collect():
        outcome_of("__name__")
        return list(sys.modules)

    def trace():
        tracer, traces = Tracer(str(patch.folder), {}, to_be_watched(edits, parent, patch, layout)), []
        tracer.note_calls()
        imported = collect()
        for check in checks:
            traces.append(tracer.take())
            outcome_of(check)
        return imported, [*traces, tracer.take()]

    imported, (collection, *traces) = in_a_fork(patch, trace)
    around = Surroundings(
        parent,
        patch,
        layout,
        (in_a_fork(parent, collect), imported),
        [path for path in patch.entries if path.endswith(".py")],
        set(),
    )
    proof, earlier, found = (
        Proof(edits, index, collection, around),
        Trace(touched_changes=set(collection.touched_changes), reads=set(collection.reads)),
        set(),
    )
    for check, own in zip(checks, traces, strict=True):
        reach = proof.reach_of(check, "test_it.py", "benchmark", own, earlier)
        found |= {check} if reach.ran or reach.reached else set()
        earlier.add(Trace(touched_changes=own.touched_changes, reads=own.reads, is_partial=own.is_partial))
    return found
