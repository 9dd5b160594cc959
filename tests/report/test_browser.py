"""The page in Chromium: links, the filter, copying, and a phone's width."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

from pytest_maremark.record import events
from tests.records import benchmark_lines, side
from tests.report.test_report import odd_side, report, rich_record

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
SLOW = r"t.py::test_parse[na\xefve \u65e5\u672c\u8a9e]"
FLAGS = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"]


def gate_side(name, time, seeds):
    lines = benchmark_lines(SLOW, {"f": time}, pairs=13) + benchmark_lines("t.py::test_same", {"f": 5}, pairs=13)
    calls = [
        [events.Calls("the benchmark", "m.py::parse", 1, us), events.Calls("m.py::parse", "sorted", 1, 4)]
        for us in (9, 12)
    ]
    extra = [
        events.Explanation(
            check=SLOW, causes=[events.Cause(function="m.py::parse", share=0.8)], parent=calls[0], patch=calls[1]
        ),
        events.Changes(
            changes=[events.Change(id="m.py::parse", kind="function"), events.Change(id="m.py::dump", kind="function")]
        ),
        events.Reach(check=SLOW, kind="benchmark", ran=["m.py::parse"]),
        events.Example(
            property_id="t.py::test_p", seed=2, witness="A", input="xs=[0, 41]", paste="@example(xs=[0, 41])"
        ),
    ]
    properties = {"t.py::test_p": seeds, "t.py::test_skipped": "ssss"}
    return side(
        name, properties, lines, extra=extra if name == "patch" else (), pairing="1", rerun=events.Rerun(".", [])
    )


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)


@pytest.fixture
def open_page(browser, tmp_path):
    context = browser.new_context(
        viewport={"width": 390, "height": 700}, permissions=["clipboard-read", "clipboard-write"]
    )

    def opened(lines=None):
        report(
            tmp_path,
            lines or gate_side("patch", 12, ".A.."),
            "html",
            None if lines else gate_side("parent", 10, "...."),
        )
        page = context.new_page()
        page.goto((tmp_path / "out.html").as_uri())
        return page

    yield opened
    context.close()


@pytest.mark.parametrize("lines", [None, rich_record(), odd_side("patch", 20, ".A")], ids=["gate", "plain", "odd"])
def test_every_link_arrives_and_nothing_lies_outside_a_phones_screen(open_page, lines):
    page = open_page(lines)
    page.evaluate("document.querySelectorAll('details').forEach((one) => (one.open = true))")
    assert (
        page.evaluate("[...document.links].filter((a) => !document.getElementById(a.hash.slice(1))).map(String)") == []
    )
    outside = "(one) => one.getBoundingClientRect().right > innerWidth && !one.closest('.grid, .frame, svg')"
    assert (
        page.evaluate(f"[...document.querySelectorAll('body *')].filter({outside}).map((one) => one.outerHTML)") == []
    )


def test_a_forest_row_leads_to_its_details_below_the_filter(open_page):
    page = open_page()
    page.locator(".forest a", has_text="test_parse[naïve 日本語]").click()
    page.wait_for_function("document.activeElement.tagName == 'TBODY'")
    bar, focus = page.locator("#filter").bounding_box(), page.locator(":focus").bounding_box()
    assert bar["y"] + bar["height"] <= focus["y"] < 700
    assert "parse (m.py), about 80% of it" in page.locator("article:has(:focus)").inner_text()
    assert page.locator("article:has(:focus) .frame").count() == 3


def test_the_filter_covers_every_section_and_survives_back(open_page):
    page = open_page()
    page.fill("[type=search]", "slower")
    assert [
        page.locator(f"{one}:visible").count() for one in (".finding", ".forest a", "article.test", "#properties")
    ] == [1, 1, 1, 0]
    page.locator("header a", has_text="test_p").last.click()
    page.locator(".finding:visible", has_text="xs=[0, 41]").wait_for()
    page.go_back()
    page.wait_for_function("document.querySelector('[type=search]').value == 'slower'")
    page.fill("[type=search]", "no such thing")
    assert page.inner_text("output") == "Nothing matches"


def test_a_command_is_copied_as_it_runs(open_page):
    page = open_page()
    page.locator(".finding", has_text="test_parse").get_by_role("button").click()
    page.get_by_text("Copied").wait_for()
    assert page.evaluate("navigator.clipboard.readText()").endswith(f"--maremark-all '{SLOW}'")
    assert "parent: skipped; patch: skipped" in page.inner_text("body")
