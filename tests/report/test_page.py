"""What the page says, and where its links lead, for decisions that are made by hand."""

import re
from html import unescape

import pytest
from msgspec import structs

from pytest_maremark.record import events
from pytest_maremark.record.decision import ChangeSummary, CostFinding, DifferenceFinding
from pytest_maremark.report.differences import what_was_compared
from pytest_maremark.report.document import build_document
from pytest_maremark.report.page import as_html
from tests.records import decide, load, side
from tests.report.test_verdict import decided, many

CHECKOUT = "t.py::test_passed[0]"


def cost(metric, function, *, blocks=True):
    return CostFinding(
        id=CHECKOUT,
        reason="costs_more",
        decision="reject" if blocks else None,
        blocks=blocks,
        metric=metric,
        parent=1,
        patch=5,
        subject=function,
        evidence=["in a loop"],
        causes=[events.Cause(function=function)],
    )


def change(function, **fields):
    return ChangeSummary(id=function, kind="function", benchmarks=0, properties=0, tests=1, **fields)


def crowded_decision():
    """Twelve tests fail, and one that passes shows three costs and a change of behaviour."""
    difference = DifferenceFinding(
        id=CHECKOUT,
        reason="behaviour_differs",
        decision=None,
        blocks=False,
        tested=False,
        function="m.py::title",
        kind="value",
        call="title('a  b')",
        parent="'a b'",
        patch="'a  b'",
        detail="title('a  b') was 'a b', and is now 'a  b'",
    )
    return decided(
        "reject",
        tests=[*many(12, "regression", "reject"), *many(47, "passed", "accept")],
        costs=[cost("queries", "m.py::orders"), cost("rows", "m.py::search"), cost("memory", "m.py::f", blocks=False)],
        differences=[difference],
        changes=[change("m.py::search", reached_by=[CHECKOUT], weighed=True)],
        statements=[events.ChangedStatement(function="m.py::orders", patch=f"select <b{n}>") for n in range(5)],
    )


def page_of(decision):
    document = build_document(load(side("patch", {"t.py::test_p": ".."})))
    return as_html(structs.replace(document, decision=decision))


def text_of(markup):
    return " ".join(unescape(re.sub("<[^>]*>", "", markup)).split())


def top_of(page):
    return page.partition("<header")[2].partition("</header>")[0]


def target_of(page, words, within):
    """Returns the text from the element that the link with these words leads to, up to the next that has an id."""
    links = re.findall(r'<a [^>]*?href="#([^"]+)">(.*?)</a>', within)
    (anchor,) = [anchor for anchor, text in links if words in text_of(text)]
    return text_of(re.search(rf'id="{anchor}"[^>]*>(.*?)(<\w+ [^>]*\bid=|</section>)', page, re.DOTALL)[1])


@pytest.fixture(scope="module")
def page():
    return page_of(crowded_decision())


def test_each_finding_of_one_test_has_its_own_link(page):
    assert target_of(page, "queries: ", top_of(page)).startswith("queries orders")
    assert target_of(page, "rows: ", top_of(page)).startswith("rows search")
    assert target_of(page, "test_passed[0]", page.partition('id="changes"')[2]).startswith("rows search")


def test_the_top_has_figures_and_counts_what_it_leaves_out(page):
    top = text_of(top_of(page))
    assert "queries: orders (m.py) 1 -> 5" in top
    assert top.count("regression: ") == 4
    assert "and 8 more findings that block, and 2 more findings that do not block" in top


def test_a_caption_says_whether_its_cost_blocks(page):
    assert re.findall("costs more on the patch, (.*?)<", page) == [
        "enough to block.",
        "enough to block.",
        "but that is only listed.",
    ]


def test_the_count_of_passing_tests_leads_to_all_of_them(page):
    assert target_of(page, "47 tests pass", top_of(page)).count("passed t.py::") == 47


def test_every_changed_statement_is_shown_as_text(page):
    assert re.findall(r"<b\d>", target_of(page, "5 statements", top_of(page))) == [f"<b{n}>" for n in range(5)]
    assert "<b0>" not in page


def test_each_change_says_without_a_click_whether_it_was_weighed():
    changes = [
        change("m.py::whole", weighed=True, done={"time": "it was timed"}),
        change("m.py::part", weighed=False, done={"time": "it was timed"}, gaps={"leak": "time ran out"}),
        change("m.py::none", weighed=False, not_weighed_since="its tests fail"),
        change("m.py::off"),
    ]
    rows = re.findall("<tr data-name.*?</tr>", page_of(decided("accept", changes=changes)), re.DOTALL)
    last_cells = [row.rpartition('<td class="long">')[2] for row in rows]
    assert [text_of(re.split("</div>|</summary>", cell)[0]) for cell in last_cells] == [
        "weighed",
        "Not weighed for leak, since time ran out",
        "Not weighed, since its tests fail",
        "Not weighed, since no costs were searched",
    ]


def test_each_function_that_was_not_compared_has_its_own_reason():
    changes = [change("f", not_compared_since="time ran out"), change("g", not_compared_since="it is random")]
    sentence = what_was_compared(decided("accept", changes=changes))
    assert sentence == "Behaviour was not compared for f, since time ran out; nor for g, since it is random"


def with_accounts(lines):
    for line in lines:
        if isinstance(line, events.Property) and line.witness:
            line = structs.replace(line, failure=events.Failure(account=f"the account of {line.witness}"))
        yield line


@pytest.mark.parametrize(("seeds", "witnesses"), [(".AA", "A"), (".AB", "AB")])
def test_each_account_of_a_property_is_shown_once(seeds, witnesses):
    parent = side("parent", {"t.py::test_p": "..."})
    patch = list(with_accounts(side("patch", {"t.py::test_p": seeds})))
    of_the_gate = build_document(load(patch), load(parent), decide(parent, patch))
    for document in (of_the_gate, build_document(load(patch))):
        assert re.findall(r"the account of AssertionError#(\w)", as_html(document)) == list(witnesses)


def test_the_top_of_a_plain_run_names_what_failed():
    properties = {f"t.py::test_{n}": "A" for n in range(7)}
    unloaded = events.CollectionError(module="broken.py", message="SyntaxError")
    page = as_html(build_document(load(side("patch", properties, extra=[unloaded]))))
    assert target_of(page, "failed: broken.py", top_of(page)) == "failedbroken.py SyntaxError"
    assert target_of(page, "failed: t.py::test_4", top_of(page)).startswith("t.py::test_4 1 of 1 seeds failed")
    assert target_of(page, "and 2 more failures", top_of(page)).startswith("t.py::test_5")
