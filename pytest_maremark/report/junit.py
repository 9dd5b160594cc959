"""A decision as JUnit XML: a file of its own, or what blocks added to the file that pytest wrote."""

from collections.abc import Callable
from xml.etree import ElementTree

from pytest_maremark.record.decision import Decision
from pytest_maremark.record.protocol import ARTIFACT_VERSION
from pytest_maremark.record.text import printable

from .verdict import Row, rows


def junit(decision: Decision) -> str:
    suites = ElementTree.Element("testsuites", name=f"maremark {ARTIFACT_VERSION}")
    _add_suite(suites, decision, rows(decision, routine=True))
    ElementTree.indent(suites)
    return _as_text(suites)


def added_to_junit(written: bytes, decision: Decision | None, mask: Callable[[str], str]) -> str:
    """Empty where pytest's own file says all, and holds nothing to mask."""
    suites, is_changed = ElementTree.fromstring(written), False
    for element in suites.iter():
        before = element.text, dict(element.attrib)
        element.text = element.text and mask(element.text)
        for key in element.attrib.keys() & {"message", "value", *["name"] * (element.tag == "property")}:
            element.set(key, mask(element.attrib[key]))
        if "[" in (name := element.get("name", "")):
            element.set("name", name[: name.index("[")] + mask(name[name.index("[") :]))
        is_changed |= before != (element.text, element.attrib)
    listed = rows(decision) if decision else []
    blocking = [row for row in listed if row.blocks and not getattr(row.finding, "was_printed", False)]
    if decision and decision.exit_code and (blocking or decision.incomplete):
        _add_suite(suites, decision, blocking)
    elif not is_changed:
        return ""
    return _as_text(suites)


def _as_text(suites: ElementTree.Element) -> str:
    return '<?xml version="1.0" encoding="utf-8"?>\n' + ElementTree.tostring(suites, encoding="unicode") + "\n"


def _add_suite(suites: ElementTree.Element, decision: Decision, listed: list[Row]) -> None:
    suite = ElementTree.SubElement(suites, "testsuite", name="maremark")
    if decision.incomplete:
        case = ElementTree.SubElement(suite, "testcase", classname="maremark", name="gate")
        ElementTree.SubElement(case, "error", message=printable("; ".join(decision.incomplete)))
    for row in listed:
        module, _, name = row.finding.id.partition("::")
        parts = (getattr(row.finding, part, None) for part in ("implementation", "metric"))
        name = " ".join(filter(None, (name or module, *parts)))
        classname = module.removesuffix(".py").replace("/", ".")
        case = ElementTree.SubElement(suite, "testcase", classname=printable(classname), name=printable(name))
        message = printable(f"{row.finding.reason}: {row.text}".removesuffix(": "))
        if row.blocks and decision.exit_code:
            ElementTree.SubElement(case, "failure", message=message).text = "\n".join(
                map(printable, [*(": ".join(filter(None, pair)) for pair in row.details), row.reproduce])
            )
        elif row.finding.decision is None:
            ElementTree.SubElement(case, "skipped", message=message)
        else:
            ElementTree.SubElement(case, "system-out").text = message
    for attribute, tag in (
        ("tests", "."),
        ("failures", "failure"),
        ("errors", "error"),
        ("skipped", "skipped"),
    ):
        suite.set(attribute, str(len(suite.findall(f"testcase/{tag}"))))
