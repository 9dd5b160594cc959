"""A decision as JUnit XML: a file of its own, or what blocks added to the file that pytest wrote.

Each test case stands for a *finding*, the judgement of one check or cost, as a `Row` of `findings.py` words it.
"""

from collections.abc import Callable
from xml.etree import ElementTree

from pytest_maremark.record.decision import CostFinding, Decision, DifferenceFinding, TestFinding
from pytest_maremark.record.protocol import ARTIFACT_VERSION
from pytest_maremark.record.text import printable

from .findings import Row, implementation_of, rows_of
from .wording import join_nonempty

# Each of these attributes of a suite counts the elements at a path.
_COUNTED_PATHS = {
    "tests": "testcase",
    "failures": "testcase/failure",
    "errors": "testcase/error",
    "skipped": "testcase/skipped",
}


def junit(decision: Decision) -> str:
    """Returns a whole file, with a test case for every finding."""
    suites = ElementTree.Element("testsuites", name=f"maremark {ARTIFACT_VERSION}")
    _add_suite(suites, decision, rows_of(decision, routine=True))
    ElementTree.indent(suites)
    return _as_text(suites)


def added_to_junit(written: bytes, decision: Decision | None, mask: Callable[[str], str]) -> str:
    """Returns pytest's file with its secrets masked, and with a suite for whatever else blocks the patch.

    The result is empty if pytest's own file says all, and holds nothing to mask.
    """
    suites = ElementTree.fromstring(written)
    is_changed = False
    for element in suites.iter():
        if _mask_element(element, mask):
            is_changed = True

    if decision:
        unreported = [row for row in rows_of(decision) if row.blocks and not _was_reported_by_pytest(row)]
        if decision.exit_code and (unreported or decision.incomplete):
            _add_suite(suites, decision, unreported)
            is_changed = True
    return _as_text(suites) if is_changed else ""


def _was_reported_by_pytest(row: Row) -> bool:
    return isinstance(row.finding, TestFinding) and row.finding.was_printed


def _mask_element(element: ElementTree.Element, mask: Callable[[str], str]) -> bool:
    """Masks the parts of one element that may hold a test's data, and returns whether that changed any."""
    original_text = element.text
    original_attributes = dict(element.attrib)

    if element.text:
        element.text = mask(element.text)
    free_text_attributes = ["message", "value"]
    if element.tag == "property":
        free_text_attributes.append("name")
    for attribute in free_text_attributes:
        if attribute in element.attrib:
            element.set(attribute, mask(element.attrib[attribute]))
    # Of a test's name, only the parameters are data.
    function, bracket, parameters = element.get("name", "").partition("[")
    if bracket:
        element.set("name", function + mask(bracket + parameters))

    return element.text != original_text or element.attrib != original_attributes


def _as_text(suites: ElementTree.Element) -> str:
    return '<?xml version="1.0" encoding="utf-8"?>\n' + ElementTree.tostring(suites, encoding="unicode") + "\n"


def _add_suite(suites: ElementTree.Element, decision: Decision, rows: list[Row]) -> None:
    suite = ElementTree.SubElement(suites, "testsuite", name="maremark")
    if decision.incomplete:
        case = ElementTree.SubElement(suite, "testcase", classname="maremark", name="gate")
        ElementTree.SubElement(case, "error", message=printable("; ".join(decision.incomplete)))
    for row in rows:
        _add_case(suite, row, may_merge=not decision.exit_code)
    for attribute, path in _COUNTED_PATHS.items():
        suite.set(attribute, str(len(suite.findall(path))))


def _add_case(suite: ElementTree.Element, row: Row, *, may_merge: bool) -> None:
    """Adds the test case of one finding.

    No case fails if the patch may merge, as it may when a *ticket*, a reviewer's approval, covers what would block.
    """
    finding = row.finding
    path, _, test_name = finding.id.partition("::")
    metric = finding.metric if isinstance(finding, CostFinding) else None
    difference = finding.name if isinstance(finding, DifferenceFinding) else None
    name = join_nonempty(" ", (test_name or path, implementation_of(finding), metric, difference))
    classname = path.removesuffix(".py").replace("/", ".")
    case = ElementTree.SubElement(suite, "testcase", classname=printable(classname), name=printable(name))

    message = printable(f"{finding.reason}: {row.text}".removesuffix(": "))
    if row.blocks and not may_merge:
        failure = ElementTree.SubElement(case, "failure", message=message)
        failure.text = "\n".join(printable(line) for line in [*row.detail_lines, row.reproduce])
    elif finding.decision is None:  # The check has no effect on the decision, as when it did not run.
        ElementTree.SubElement(case, "skipped", message=message)
    else:
        output = ElementTree.SubElement(case, "system-out")
        output.text = message
