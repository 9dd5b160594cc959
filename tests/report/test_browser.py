"""The page in Chromium: links, the filter, copying, and a phone's width."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

from pytest_maremark.record import events
from tests.projects import FAKE_CLOCK
from tests.records import benchmark_lines, side
from tests.report.test_page import crowded_decision, page_of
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

    def opened(lines=None, parent=None):
        parent = parent if lines else gate_side("parent", 10, "....")
        report(tmp_path, lines or gate_side("patch", 12, ".A.."), "html", parent)
        page = context.new_page()
        page.goto((tmp_path / "out.html").as_uri())
        return page

    yield opened
    context.close()


FAR_APART = [
    side("patch", {}, benchmark_lines("t.py::test_far", {"a": 1, "b": time, "c": 0.9})) for time in (1030, 10_300, 2.03)
]


@pytest.mark.parametrize("lines", [None, rich_record(), odd_side("patch", 20, ".A"), *FAR_APART])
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
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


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


def test_a_filter_brings_its_matches_into_sight_and_a_link_works_twice(open_page):
    page = open_page()
    link = page.locator("header a", has_text="test_p").last
    link.click()
    page.evaluate("scrollTo(0, document.body.scrollHeight)")
    page.fill("[type=search]", "test_same")
    assert 0 < page.locator("[data-name]:visible").first.bounding_box()["y"] < 700
    link.click()
    assert 0 < page.locator(".finding:visible", has_text="xs=[0, 41]").bounding_box()["y"] < 700


@pytest.mark.parametrize(
    ("words", "shown"), [("overtakes", "test_sort"), ("crossover", "test_sort"), ("shrink path", "test_wrong")]
)
def test_the_filter_finds_any_word_that_is_shown(open_page, words, shown):
    page = open_page(rich_record())
    page.fill("[type=search]", words)
    assert shown in page.locator("article:visible").inner_text()


@pytest.mark.usefixtures("lean_project", "one_core", "long_batches")
def test_an_accepted_run_names_what_became_faster_and_finds_a_test_that_passed(project, open_page):
    tests = "import lib\ndef test_speed(bench): bench(lambda: spend(lib.time()))\ndef test_plain(): pass"
    tests += "\ndef test_elsewhere(bench): bench(lambda: spend(5))"
    project.commit({"conftest.py": FAKE_CLOCK, "test_a.py": tests, "lib.py": "def time(): return 300"})
    project.write({"lib.py": "def time(): return 100"})
    page = open_page()
    assert project.against(f"--maremark-report={project.outputs / 'page.html'}").code == 0
    page.goto((project.outputs / "page.html").as_uri())
    assert page.inner_text("h1") == "ACCEPT: 1 test passes; 1 check runs no changed code; 1 benchmark became faster"
    assert "faster: test_speed" in page.inner_text("header")
    for name, reason in (("test_plain", "passed"), ("test_elsewhere", "unaffected")):
        page.fill("[type=search]", name)
        assert page.locator("[data-name]:visible").all_inner_texts() == [f"{reason} test_a.py::{name}"]


def test_what_was_cut_off_needs_attention(open_page):
    lines = side("patch", {}, [*benchmark_lines("t.py::test_a", {"f": 5}), *benchmark_lines("t.py::test_b", {"f": 5})])
    page = open_page(lines[: max(n for n, line in enumerate(lines) if isinstance(line, events.Benchmark))])
    page.check("[type=checkbox]")
    assert "test_b was cut off" in page.locator("article:visible").inner_text()
    assert page.locator(".finding:visible").inner_text().split() == ["was", "cut", "off", "t.py::test_b"]


def test_the_filter_finds_every_failure_and_a_difference_keeps_its_spaces(browser):
    with browser.new_page() as page:
        page.set_content(page_of(crowded_decision()))
        page.fill("[type=search]", "failed")
        assert page.locator(".finding:visible").count() == 14
        page.fill("[type=search]", "queries")
        assert page.locator(".finding:visible").count() == 1
        page.fill("[type=search]", "behaviour")
        page.check("[type=checkbox]")
        assert "was 'a b', and is now 'a  b'" in page.locator(".finding:visible").inner_text()
