"""Reports from records made by hand, and the page in a real browser."""

import html
import io
import json
import re
import subprocess
import sys
from xml.etree import ElementTree

import msgspec
import pytest
from markdown_it import MarkdownIt

from pytest_maremark.record import events
from tests.projects import cli
from tests.records import benchmark_lines, encode, observations, save, side

ODD = ["<script>alert(1)</script>", "$x$", "a|b", "_hidden", "日本語", "[a](http://b) *c* `d` @e \\"]


def scaled(times_by_scale, **options):
    lines = []
    for n, times in times_by_scale.items():
        described = {"function": "t.py::test_sort", "scale": "n", "scale_value": n, "parameters": {"n": str(n)}}
        lines += benchmark_lines(f"t.py::test_sort[{n}]", times, described=described | {"work": (n, "B")}, **options)
    return lines


def rich_record():
    lines = scaled({8: {"old": 1, "new": 3}, 64: {"old": 30, "new": 10}, 512: {"old": 900, "new": 90}})
    warm = [msgspec.structs.replace(one, phase="exploratory") for one in observations("t.py::test_sort[8]", "old", 777)]
    lost = [line.discarded("interrupted") for line in observations("t.py::test_sort[8]", "new", 5555, blocks=3)]
    failure = events.ValidationFailure(
        case="t.py::test_wrong",
        implementation="fast",
        minimal_input="[0, 1]",
        shrink_path=["[5, 0, 1]", "[0, 1]"],
        replay_command="pytest",
        replay_arguments=["--maremark", "t.py::test_wrong"],
    )
    wrong = benchmark_lines("t.py::test_wrong", {"slow": 9, "fast": 1}, status="invalid")
    memory = [events.Memory(case=f"t.py::test_sort[{n}]", implementation="old", peak_bytes=n) for n in (8, 64)]
    return side("patch", {"t.py::test_p": "..A."}, [*lines, *wrong], extra=[*warm, *lost, failure, *memory])


def report(tmp_path, lines, suffix, parent=None):
    options = ["--parent", save(tmp_path / "parent.jsonl", parent)] if parent else []
    result = cli("report", save(tmp_path / "record.jsonl", lines), tmp_path / f"out.{suffix}", *options)
    assert result.code == 0, result.output
    return (tmp_path / f"out.{suffix}").read_text(encoding="utf-8")


def test_the_document(tmp_path):
    document = json.loads(report(tmp_path, rich_record(), "json"))
    assert document["schema_version"] == "mmks_1"
    assert not document["partial"]
    assert [(one["kind"], one["below"], one["at_or_above"]) for one in document["crossovers"]] == [("found", 8, 64)]
    plots = {(plot["kind"], plot["subject"].partition("::")[2]): plot for plot in document["plots"]}
    assert {kind for kind, _ in plots} == {
        *("forest", "scaling", "heatmap", "throughput", "memory", "distribution", "by_block", "by_position")
    }
    assert [round(row["x"][0], 1) for row in plots["forest", ""]["series"]] == [3, 0.3, 0.1]
    assert plots["scaling", "test_sort"]["bands"] == [[8, 64]]
    rows = plots["distribution", "test_sort[8]"]["series"]
    assert [(row["name"], row["phase"], round(max(row["x"]), -1)) for row in rows] == [
        ("old", "confirmatory", 0),
        ("old", "exploratory", 780),
        ("new", "confirmatory", 0),
    ]
    assert [row["name"] for row in plots["distribution", "test_wrong"]["series"]] == ["slow"]
    assert document["differential"]["excluded"] == 43
    assert document["differential"]["outcomes"] == {"fast": {"wrong": 1}}


@pytest.mark.parametrize("suffix", ["html", "svg", "md", "json"])
def test_a_report_is_a_function_of_its_record(tmp_path, suffix):
    first = report(tmp_path, rich_record(), suffix)
    (tmp_path / "matplotlibrc").write_text("lines.markeredgewidth: 9\ntext.usetex: True\n")
    command = [sys.executable, "-c", "from pytest_maremark.cli.main import main; main()", "report", "-", f"b.{suffix}"]
    subprocess.run(command, cwd=tmp_path, input=encode(rich_record()), check=True)
    assert first == (tmp_path / f"b.{suffix}").read_text(encoding="utf-8")
    assert "mmks_1" in first[:400]


def test_the_page_holds_failures_and_needs_no_network(tmp_path):
    page = report(tmp_path, rich_record(), "html")
    for text in ("new overtakes old between 8 and 64", "[5, 0, 1]", "pytest --maremark t.py::test_wrong", "43 invalid"):
        assert text in page
    assert not re.search(r'(src|href)="(?!#)|url\(|@import', page)


def odd_side(name, time, outcome):
    lines = [
        line for text in ODD for line in benchmark_lines(f"t.py::{text}", {text: time, "other": 5}, pairs=9, blocks=4)
    ]
    return side(name, {f"t.py::p {text}": outcome for text in ODD}, lines, pairing="together")


@pytest.mark.parametrize("gate", [False, True])
def test_odd_ids_stay_text(tmp_path, gate):
    lines, parent = odd_side("patch", 20, ".A"), odd_side("parent", 5, "..") if gate else None
    page = report(tmp_path, lines, "html", parent)
    assert page.count("<script") == 1
    drawn = [
        node.text for node in ElementTree.fromstring(report(tmp_path, lines, "svg", parent)).iterfind(".//{*}text")
    ]
    rendered = MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(report(tmp_path, lines, "md", parent))
    assert not re.search(r"<(script|a|em|img)\b", rendered)
    for text in ODD:
        assert text in html.unescape(page)
        assert text in html.unescape(rendered)
        assert any(text in one for one in drawn)


def test_the_gate_page_and_comment(tmp_path, monkeypatch):
    parent, patch = (
        side(name, {"t.py::test_p": seeds}, benchmark_lines("t.py::test_b", {"f": time}, pairs=13), pairing="1")
        for name, seeds, time in (("parent", "..A.", 10), ("patch", ".BA.", 11))
    )
    patch[0].environment.performance["cpu"] = "two"
    page = report(tmp_path, patch, "html", parent)
    assert "<h1>REJECT: 2 of 2 checks failed</h1>" in page
    assert "decision: reject" in page
    assert "AssertionError#B" in page
    assert "<td>cpu</td><td>one</td><td>two</td>" in page
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(tmp_path / "summary"))
    (tmp_path / "summary").write_text("an earlier step\n")
    comment = report(tmp_path, patch, "md", parent)
    assert comment.startswith("## REJECT")
    assert "witness_mismatch" in comment
    assert "+10." in comment
    assert (tmp_path / "summary").read_text("utf-8") == f"an earlier step\n\n{comment}"


def test_a_long_comment_is_cut_to_githubs_limit(tmp_path):
    changes = [events.Change(id=f"lib.py::日本語{n}", kind="function") for n in range(3000)]
    parent = side("a", {"t.py::test_a": "."})
    patch = side("b", {"t.py::test_a": "A"}, extra=[events.Changes(changes=changes)])
    comment = report(tmp_path, patch, "md", parent)
    assert 50_000 < len(comment.encode()) < 65_536
    assert "more lines do not fit" in comment
    assert comment.endswith("<code>lines: parent 1, patch 1</code>\n")


def test_a_killed_run_is_partial_and_a_damaged_one_refused(tmp_path):
    whole = encode(rich_record())
    (tmp_path / "cut.jsonl").write_bytes(whole[: len(whole) // 3])
    assert "Partial: the run did not finish" in cli("report", tmp_path / "cut.jsonl", "-").output
    (tmp_path / "cut.jsonl").write_bytes(whole[: len(whole) // 3] + b"\n" + whole)
    refused = cli("report", tmp_path / "cut.jsonl", tmp_path / "out.html")
    assert refused.code == 4
    assert re.search(r"cut.jsonl:\d+: ", refused.output)


def test_a_file_of_mare_mark(monkeypatch):
    lines = [
        {
            "type": "observation",
            "case": "sum",
            "implementation": name,
            "dataset_id": scale,
            "elapsed_us": time,
            "iterations": 9,
        }
        for scale in range(3)
        for name, time in (("scalar", 1 + scale), ("simd", 2))
    ]
    lines += [{"type": "validation_failure", "implementation": "bad", "minimal_input": "[7]"}, {"type": "summary"}]
    text = "".join(json.dumps(line) + "\n" for line in lines)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
    result = cli("report", "-", "-")
    assert result.code == 0
    assert "Partial" not in result.output
    assert all(text in result.output for text in ("simd", "unpaired", "[7]", "multiple of the fastest"))
