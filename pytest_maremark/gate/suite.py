"""The findings that belong to no check, as a pure function of two records.

Each has a *ruling*. `reject` keeps the patch out, while `spec_review` ("goes to review") and `propose_freeze` block it
until a person signs a ticket (`tickets.py`). An *account* is a failure's traceback and output.
"""

from collections.abc import Iterator

from pytest_maremark.record import events
from pytest_maremark.record.decision import Ruling, SuiteFinding
from pytest_maremark.record.sides import RecordedSide

_MAX_NAMED_PACKAGES = 8
"""A finding about dependency pins names at most this many packages, so that it stays short."""


def judge_the_suite(parent: RecordedSide, patch: RecordedSide) -> list[SuiteFinding]:
    """Returns the findings on collection, settings, the session as a whole, dependencies and shared state."""
    return [
        *_modules_that_do_not_load(parent, patch),
        *_changed_settings(parent, patch),
        *_failed_session(parent, patch),
        *_untested_dependency_pins(patch),
        *_dropped_imports(patch),
        *_shared_state(patch),
    ]


def _modules_that_do_not_load(parent: RecordedSide, patch: RecordedSide) -> Iterator[SuiteFinding]:
    """A module that does not load on the patch rejects it. One that fails only on the parent goes to review."""
    parent_messages = _collection_messages(parent)
    patch_messages = _collection_messages(patch)
    patch_errors = patch.record.lines.all(events.CollectionError)
    for module in sorted(parent_messages.keys() | patch_messages.keys()):
        if module in patch_messages:
            detail = patch_messages[module]
            if parent_messages.get(module) == detail:
                detail = f"on the parent too: {detail}"
            account = max(error.account for error in patch_errors if error.module == module)
            yield SuiteFinding(id=module, reason="collection_failed", decision="reject", detail=detail, account=account)
        else:
            detail = parent_messages[module]
            yield SuiteFinding(id=module, reason="parent_collection_failed", decision="spec_review", detail=detail)


def _collection_messages(side: RecordedSide) -> dict[str, str]:
    """Returns one message for each module that did not load. Sorting keeps the order of the lines from choosing it."""
    errors = side.record.lines.all(events.CollectionError)
    return dict(sorted((error.module, error.message) for error in errors))


def _changed_settings(parent: RecordedSide, patch: RecordedSide) -> Iterator[SuiteFinding]:
    """A change to a setting that decides what passes goes to review: the gate's own, a benchmark's, or pytest's."""
    before: dict[str, object] = dict(parent.header.settings)
    after: dict[str, object] = dict(patch.header.settings)

    for benchmark in parent.benchmarks.keys() & patch.benchmarks.keys():
        for option in ("margin", "protocol"):
            name = f"{option} of {benchmark}"
            before[name] = getattr(parent.benchmarks[benchmark], option)
            after[name] = getattr(patch.benchmarks[benchmark], option)

    pytest_before = parent.header.pytest_settings
    pytest_after = patch.header.pytest_settings
    if pytest_before is not None and pytest_after is not None:
        for name in pytest_before.keys() | pytest_after.keys():
            if not _only_gets_stricter(name, pytest_before.get(name, ""), pytest_after.get(name, "")):
                before[name] = pytest_before.get(name)
                after[name] = pytest_after.get(name)

    for name in sorted(before.keys() | after.keys()):
        old_value = before.get(name)
        new_value = after.get(name)
        if old_value != new_value:
            detail = f"from {_or_unset(old_value)} to {_or_unset(new_value)}"
            yield SuiteFinding(id=name, reason="settings_changed", decision="spec_review", detail=detail)


def _or_unset(value: object) -> object:
    return "unset" if value is None else value


def _only_gets_stricter(name: str, before: str, after: str) -> bool:
    """Says whether this change to one of pytest's settings can only make more tests fail, and so needs no review."""
    if name == "xfail_strict":
        return after == "true"
    if name != "filterwarnings":
        return False
    # The filters may gain errors and lose exceptions. All others must stay, in their order.
    old_filters = before.splitlines()
    new_filters = after.splitlines()
    without_added_errors = [line for line in new_filters if line in old_filters or not line.startswith("error")]
    without_removed_ignores = [line for line in old_filters if line in new_filters or not line.startswith("ignore")]
    return without_added_errors == without_removed_ignores


def _failed_session(parent: RecordedSide, patch: RecordedSide) -> Iterator[SuiteFinding]:
    """A session that fails for a cause which is no test's rejects. If the parent's fails too, a person is asked."""
    parent_failures = parent.record.lines.all(events.SessionFailure)
    patch_failures = patch.record.lines.all(events.SessionFailure)
    if not patch_failures:
        return
    # `min` and `max` choose among several lines in a way that does not depend on their order.
    parent_message = min((failure.message for failure in parent_failures), default="")
    patch_message = min(failure.message for failure in patch_failures)
    account = max(failure.account for failure in patch_failures)
    if parent_message == patch_message:
        detail = f"on the parent too: {patch_message}"
    elif parent_message:
        detail = f"{patch_message}; on the parent, {parent_message}"
    else:
        detail = patch_message
    ruling: Ruling = "propose_freeze" if parent_failures else "reject"
    yield SuiteFinding(id="session", reason="session_failed", decision=ruling, detail=detail, account=account)


def _untested_dependency_pins(patch: RecordedSide) -> Iterator[SuiteFinding]:
    """A file of dependency pins goes to review if neither side could be given what it asks for."""
    lines_by_path = {line.path: line for line in patch.record.lines.all(events.UntestedPins)}
    for path, line in sorted(lines_by_path.items()):
        packages = ", ".join(line.packages[:_MAX_NAMED_PACKAGES])
        if line.is_condas:
            detail = f"both sides ran on the installed {packages or 'packages'}, since conda's are not fetched"
        else:
            detail = f"the gate cannot follow the change to {packages}, so what is installed stood in for it"
        yield SuiteFinding(id=path, reason="pins_not_tested", decision="spec_review", detail=detail)


def _dropped_imports(patch: RecordedSide) -> Iterator[SuiteFinding]:
    """A package goes to review if the patch no longer asks for it, and still imports it."""
    lines_by_package = {line.package: line for line in patch.record.lines.all(events.DroppedImport)}
    for package, line in sorted(lines_by_package.items()):
        detail = f"the patch takes it out of {line.file}, and {line.where} still imports {line.module}"
        yield SuiteFinding(id=package, reason="dependency_dropped", decision="spec_review", detail=detail)


def _shared_state(patch: RecordedSide) -> Iterator[SuiteFinding]:
    """A file or a server goes to review if the patch's code left state there that a check was then handed."""
    lines_by_place = {}
    for line in patch.record.lines.all(events.Leftover):
        place = line.path or f"the server of {line.check}"
        lines_by_place[place] = line
    for place, line in sorted(lines_by_place.items()):
        if line.path:
            detail = f"the patch's code wrote it, and {line.check} reads it on both sides. Keep it under tmp_path"
        else:
            detail = "it kept a result of your run, so changed code did not run again. Have a fixture empty it"
        yield SuiteFinding(id=place, reason="shared_file", decision="spec_review", detail=detail)
