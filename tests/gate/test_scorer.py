import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_maremark.record import events
from pytest_maremark.record.decision import EXIT_CODES
from pytest_maremark.record.environment import Environment
from pytest_maremark.report.document import build_document, summary
from pytest_maremark.report.verdict import verdict_lines
from tests.records import benchmark_lines, decide, encode, load, side

STEADY = {"t.py::steady": "........"}


def decide_property(before, after, *, changed=False):
    parent, patch = ({**STEADY, "t.py::p": one} if one else STEADY for one in (before, after))
    return decide(side("parent", parent), side("patch", patch, specs={"t.py::p": "new"} if changed else {}))


@pytest.mark.parametrize(
    ("before", "after", "changed", "reason", "decision"),
    [
        (None, "ssssxxxx", False, "not_run", "accept"),
        ("xxxxxxxx", "ssssssss", False, "not_run", "accept"),
        (None, "........", False, "new_property", "accept"),
        ("ssssssss", ".......A", False, "new_property_failed", "reject"),
        ("........", None, False, "property_removed", "spec_review"),
        ("A.......", "x.......", True, "property_removed", "spec_review"),
        ("........", "........", True, "spec_changed", "spec_review"),
        ("A.......", "A.......", True, "spec_changed", "reject"),
        ("........", "........", False, "both_pass", "accept"),
        ("s.......", "s.......", False, "both_pass", "accept"),
        ("........", "s......A", False, "regression", "reject"),
        ("A.......", "........", False, "parent_fail_cleared", "accept"),
        ("A.......", "AB......", False, "witness_mismatch", "reject"),
        ("AAAAAAAA", "AAAAAAAA", False, "stable_miss", "reject"),
        ("A.......", "AAAAAA..", False, "failure_rate_increased", "reject"),
        ("A.......", "AAAAA...", False, "shared_variant", "propose_freeze"),
        ("AAAAAAAA", "A.......", False, "shared_variant", "propose_freeze"),
    ],
)
def test_property_table(before, after, changed, reason, decision):
    decided = decide_property(before, after, changed=changed)
    assert (decided.properties[0].reason, decided.decision) == (reason, decision)
    assert decided.exit_code == {"accept": 0, "reject": 1, "spec_review": 11, "propose_freeze": 10}[decision]


def test_a_renamed_property_is_matched_by_its_spec():
    parent = side(
        "parent", {"a.py::old[x]": "..", "a.py::old[y]": "A."}, specs={"a.py::old[x]": "h", "a.py::old[y]": "h"}
    )
    patch = side(
        "patch", {"b.py::new[y]": "A.", "b.py::new[x]": ".."}, specs={"b.py::new[x]": "h", "b.py::new[y]": "h"}
    )
    assert [(one.reason, one.renamed_from) for one in decide(parent, patch).properties] == [
        ("both_pass", "a.py::old[x]"),
        ("shared_variant", "a.py::old[y]"),
    ]


def decide_benchmark(before, after, *, paired=True, strict=False, **header):
    def lines(times):
        if not isinstance(times, dict):
            return times or []
        return benchmark_lines("t.py::b", times, pairs=12 if paired else 0, blocks=4)

    pairing = "p" if paired else None
    return decide(
        side("parent", STEADY, lines(before), pairing=pairing),
        side("patch", STEADY, lines(after), pairing=pairing, **header),
        strict=strict,
    )


def closed(status):
    return [events.Benchmark(case="t.py::b", status=status)]


@pytest.mark.parametrize(
    ("before", "after", "reasons", "decision"),
    [
        ({"f": 100}, {"f": 107}, ["slower"], "reject"),
        ({"f": 100}, {"renamed": 107}, ["slower"], "reject"),
        ({"f": 100}, {"f": 101}, ["equivalent"], "accept"),
        ({"f": 100}, {"f": 50}, ["faster"], "accept"),
        ({"f": 100}, {"f": 102}, ["inconclusive"], "accept"),
        ({"f": 100, "g": 10}, {"f": 100, "g": 20}, ["equivalent", "slower"], "reject"),
        ({"f": 100, "g": 10}, {"f": 100, "g": "invalid"}, ["equivalent", "invalid"], "reject"),
        ({"f": 100, "g": 10}, {"f": 100, "g": "unsupported"}, ["equivalent", "newly_unsupported"], "spec_review"),
        ({"f": 100, "g": "unsupported"}, {"f": 100, "g": "unsupported"}, ["equivalent", "not_run"], "accept"),
        ({"f": 100, "g": 10}, {"f": 100}, ["equivalent", "benchmark_removed"], "spec_review"),
        ({"f": 100, "g": "invalid"}, {"f": 100, "g": 10}, ["equivalent", "not_compared"], "spec_review"),
        ({"f": 100}, closed("fail"), ["invalid"], "reject"),
        ({"f": 100}, closed("timeout"), ["slower"], "reject"),
        ({"f": 100}, closed("skipped"), ["benchmark_skipped"], "spec_review"),
        ({"f": 100}, None, ["benchmark_removed"], "spec_review"),
        (closed("fail"), {"f": 100}, ["not_compared"], "spec_review"),
        (closed("skipped"), closed("skipped"), ["not_run"], "accept"),
        (None, {"f": 100}, ["new_benchmark"], "accept"),
        (
            None,
            benchmark_lines("t.py::b", {"f": 1}, status="over_limit"),
            ["over_max_ratio", "new_benchmark"],
            "reject",
        ),
    ],
)
def test_benchmark_table(before, after, reasons, decision):
    decided = decide_benchmark(before, after)
    assert ([one.reason for one in decided.benchmarks], decided.decision) == (reasons, decision)


@pytest.mark.parametrize(
    ("time", "yardstick", "header", "verdict"),
    [
        (160, 10, {}, "slower"),
        (120, 10, {}, "undecided"),
        (105, 10, {}, "unpaired"),
        (160, 15, {}, "unpaired"),
        (100, 5, {}, "undecided"),
        (900, 10, {"specs": {"t.py::b": "changed"}}, "unpaired"),
        (900, 10, {"environment": Environment(semantic={"python": "3", "hypothesis": "6"})}, "unpaired"),
    ],
)
def test_separate_runs_are_read_against_their_yardsticks(time, yardstick, header, verdict):
    after = benchmark_lines("t.py::b", {"f": time}, yardstick=yardstick)
    (finding,) = decide_benchmark({"f": 100}, after, paired=False, **header).benchmarks
    assert finding.reason == verdict
    assert finding.ratio is None or finding.low < finding.ratio < finding.high


@pytest.mark.parametrize(
    ("time", "lines", "reason"), [(120, 1200, "slower"), (104, 1200, "undecided"), (90, 1200, "unpaired")]
)
def test_counted_work_is_a_second_witness_between_separate_runs(time, lines, reason):
    before, after = (
        [events.Counted(case="t.py::b", implementation="f", lines=count), *benchmark_lines("t.py::b", {"f": own})]
        for own, count in ((100, 1000), (time, lines))
    )
    assert decide_benchmark(before, after, paired=False).benchmarks[0].reason == reason


@pytest.mark.parametrize(
    ("time", "lines", "reason"), [(68, 4000, "unpaired"), (68, 5, "undecided"), (80, 4000, "undecided")]
)
def test_the_same_python_code_need_not_gain_all_that_the_yardsticks_do(time, lines, reason):
    counted = events.Counted(case="t.py::b", implementation="f", lines=lines)
    before, after = (benchmark_lines("t.py::b", {"f": own}, yardstick=mood) for own, mood in ((100, 10), (time, 5)))
    assert decide_benchmark([counted, *before], [counted, *after], paired=False).benchmarks[0].reason == reason


def test_records_of_two_different_gate_runs_are_not_paired():
    sides = [
        side(name, STEADY, benchmark_lines("b", {"f": time}, pairs=12), pairing=name)
        for name, time in (("a", 100), ("b", 110))
    ]
    assert decide(*sides).benchmarks[0].verdict == "unpaired"


def test_strict_refuses_unjudged_speed():
    assert decide_benchmark({"f": 100}, {"f": 102}, strict=True).decision == "incomplete"


def test_setup_policies_are_never_compared():
    after = benchmark_lines("t.py::b", {"f": 100}, pairs=12, described={"setup": "dataset"})
    assert decide_benchmark({"f": 100}, after).benchmarks[0].reason == "not_compared"


@pytest.mark.parametrize(
    ("where", "decision"), [("parent", "spec_review"), ("patch", "reject"), ("parent patch", "reject")]
)
def test_a_module_that_does_not_collect(where, decision):
    sides = [
        side(name, STEADY, extra=[events.CollectionError(module="m.py")] * (name in where))
        for name in ("parent", "patch")
    ]
    assert decide(*sides).decision == decision


def patch_with(**fields):
    return side("patch", STEADY, **fields)


@pytest.mark.parametrize(
    ("patch", "message"),
    [
        (patch_with()[:2] + patch_with()[3:], "seed 1 is missing"),
        (patch_with()[:3] + patch_with()[2:], "seed 1 is doubled"),
        (encode(patch_with())[:-20], "patch.jsonl:11: the line is torn"),
        (encode(patch_with()).replace(b'"pass"', b'"flaky"', 1), "Invalid enum value 'flaky'"),
        (patch_with()[:-1], "no closing summary"),
        (patch_with() * 2, "more than one run"),
        (b"", "patch.jsonl:1: the record is empty"),
        (b'{"name": 1}\n', "patch.jsonl:1: not a maremark record"),
        (encode(patch_with()).replace(b"mmka_1", b"mmka_2"), "patch.jsonl:1: unknown artifact_version 'mmka_2'"),
        (encode(patch_with()).replace(b"mmkp_1", b"mmkp_2"), "patch.jsonl:1: unknown protocol_version"),
        (side("parent", STEADY), "one run was given as both sides"),
        (patch_with(side="parent"), "a record of the parent, given as the patch"),
        (patch_with(tree=events.Tree(revision="0" * 40)), "reversed"),
        (patch_with(extra=[events.Audit(foreign=["pkg from elsewhere"])]), "outside its own tree"),
        (
            patch_with(extra=[events.Audit(borrowed_native=["x"])], tree=events.Tree(native="n")),
            "native sources differ",
        ),
        (side("patch", {"t.py::steady": "...."}), "differ in seeds"),
        (patch_with(selection=["-k x"]), "differ in selection"),
        (patch_with(environment=Environment(semantic={"python": "4", "hypothesis": "6"})), "differ in Python"),
        (patch_with(environment=Environment(semantic={"python": "3", "hypothesis": "7"})), "differ in Hypothesis"),
        (patch_with(contract_hash="c"), "bound to contract c"),
        (patch_with(shard=events.Shard(1, 2)), "shard 2/2 is missing"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_incomplete(patch, message):
    decided = decide(side("parent", STEADY, tree=events.Tree(revision="1" * 40, ancestors=["0" * 12])), patch)
    assert (decided.decision, decided.exit_code) == ("incomplete", 12)
    assert message in "\n".join(decided.incomplete)


@pytest.mark.parametrize("properties", [{}, {"p": "ss"}])
def test_nothing_judged_is_incomplete(properties):
    assert decide(side("parent", properties), side("patch", properties)).decision == "incomplete"


def test_unknown_keys_types_and_editors_change_nothing():
    parent, patch = side("parent", STEADY), patch_with()
    patch[-1].counts["future"] = 1
    edited = b"\xef\xbb\xbf" + encode(patch).replace(b'"seed"', b'"new":[1],"seed"') + b'\n{"type":"future"}'
    assert decide(parent, edited.replace(b"\n", b"\r\n")).decision == "accept"


suites = st.dictionaries(st.sampled_from("pqr"), st.text("...sxAB", min_size=8, max_size=8)).map(
    lambda one: one | STEADY
)
specs = st.dictionaries(st.sampled_from("pqr"), st.sampled_from("12"))
TIMED = benchmark_lines("b", {"f": 100}, pairs=3, blocks=2)


@given(suites, suites, specs)
def test_every_input_matches_a_row_and_no_failure_is_accepted(before, after, changed):
    decided = decide(side("parent", before), side("patch", after, specs=changed))
    assert {one.id for one in decided.properties} == before.keys() | after.keys()
    assert decided.decision == min((one.decision or "accept" for one in decided.properties), key=list(EXIT_CODES).index)
    assert decided.decision != "accept" or "".join(after.values()).lower() == "".join(after.values())


@given(suites, st.integers(0, 1), st.integers(0), st.booleans())
def test_deleting_or_doubling_any_line_is_incomplete(suite, which, index, double):
    sides = [side(name, suite, TIMED, pairing="p") for name in ("parent", "patch")]
    index %= len(sides[which])
    sides[which][index : index + 1] = [sides[which][index]] * 2 * double
    assert decide(*sides).decision == "incomplete"


@given(suites, suites, st.randoms())
def test_line_order_changes_nothing(before, after, random):
    sides = side("parent", before, TIMED, pairing="p"), side("patch", after, TIMED, pairing="p")
    ordered, shuffled = decide(*sides), decide(*(random.sample(lines, len(lines)) for lines in sides))
    shuffled.records = ordered.records
    assert shuffled == ordered


@pytest.mark.parametrize(
    ("pairs", "noise", "reason", "decision"),
    [(3, 0.002, "undecided", "incomplete"), (12, 0.5, "undecided", "incomplete"), (12, 0.05, "inconclusive", "accept")],
)
def test_a_slowdown_of_ten_percent_must_be_ruled_out(pairs, noise, reason, decision):
    decided = decide_benchmark(
        *(benchmark_lines("t.py::b", {"f": time}, pairs=pairs, blocks=4, noise=noise) for time in (100, 102))
    )
    assert (decided.benchmarks[0].reason, decided.decision) == (reason, decision)
    assert ("--maremark-budget=" if decision == "incomplete" else "at most +") in "".join(verdict_lines(decided))


def test_an_undecided_benchmark_does_not_hide_a_break():
    lines = benchmark_lines("t.py::b", {"f": 100}, pairs=3)
    sides = (side(name, {"p": seeds}, lines, pairing="p") for name, seeds in (("parent", ".."), ("patch", ".A")))
    assert decide(*sides).decision == "reject"


def test_strict_refuses_a_skipped_benchmark():
    assert decide_benchmark(closed("skipped"), closed("skipped"), strict=True).decision == "incomplete"


@pytest.mark.parametrize(
    ("before", "after", "decision"),
    [
        ("", "error", "accept"),
        ("error\nignore::A", "error", "accept"),
        ("error", "error\nignore::A", "spec_review"),
        ("error\nignore::A", "ignore::A", "spec_review"),
    ],
)
def test_only_warning_filters_that_pass_more_go_to_review(before, after, decision):
    sides = (
        side(name, STEADY, pytest_settings={"filterwarnings": text}) for name, text in (("a", before), ("b", after))
    )
    assert decide(*sides).decision == decision


def test_a_report_does_not_count_a_skipped_property_as_one_that_did_not_fail():
    document = build_document(load(side("run", {"ran": "..", "skipped": "ss"})))
    assert summary(document) == "1 property passed; 1 property skipped"
