"""Peaks, leaks and a project's own metric, under ordinary tests."""

import pytest

from pytest_maremark.costs.metrics.leak_bounds import may_be_given_back
from pytest_maremark.source.reach.index import Index
from tests.costs.conftest import cost_of, costs_in
from tests.costs.test_metrics import EXAMPLE


@pytest.fixture(autouse=True)
def few_repeats(in_the_controller):
    """No bound in these tests needs more."""
    in_the_controller("""
        from pytest_maremark.costs import thresholds
        thresholds.THOROUGH_REPEATS, thresholds.THOROUGH_REPEATS_SECONDS = 1600, 60
        thresholds.FIRST_REPEATS, thresholds.FIRST_REPEATS_SECONDS = 128, 60
        thresholds.SECONDS_FOR_THREADS_TO_END = 0
    """)


def test_a_doubled_peak_blocks_and_one_that_moved_out_of_a_fixture_does_not(weigh):
    library = """
        def export(): return len(bytearray(3_000_000))
        def report(): return bytearray(1_000_000), rows()
        def rows(): return bytearray(2_000_000)
        def small(): return len(bytearray(200_000))
        def load():
            for _ in range(1): open(__file__).close()
        class Index:
            def __init__(self): self.table = bytearray(5_000_000)
            def get(self): return len(self.table)
    """
    tests = """
        import pytest, lib
        @pytest.fixture
        def index(): return lib.Index()
        def test_export(): bytearray(50_000_000); lib.export()
        def test_report(): lib.report()
        def test_small(): lib.small()
        def test_load(): lib.load()
        def test_index(index): index.get()
    """
    edits = [
        ("lib.py", "bytearray(3_000_000)", "bytes(bytearray(3_000_000))"),
        ("lib.py", "2_000_000", "4_000_000"),
        ("lib.py", "200_000", "600_000"),
        ("lib.py", "range(1)", "range(5)"),
        ("lib.py", "self.table = bytearray(5_000_000)", "self.table = None"),
        ("lib.py", "len(self.table)", "len(self.table or bytearray(5_000_000))"),
    ]
    result = weigh(["memory"], {"lib.py": library, "test_a.py": tests, "conftest.py": EXAMPLE}, edits)
    assert costs_in(result) == [
        ("export", "memory", "blocks"),
        ("load", "opened", "blocks"),
        ("rows", "memory", "blocks"),
        ("small", "memory", "listed"),
    ]
    assert "3.00 MB -> 6.00 MB in test_export" in result.output


LIBRARY = """
    import collections, functools, logging, queue, sys, warnings; WAITING = queue.Queue()
    LOG, RECENT, ONCE, QUEUE = [], [], {}, collections.deque(maxlen=10**6)
    class Request:
        def __init__(self):
            self.body = bytearray(500)
        def keys(self): pass
        def bounded(self): pass
    def logged():
        pass  # logged
    def send(): Request().keys()
    def harmless(mailer, mock):
        pass  # harmless
    def marked(function): vars(function)["marks"] = [bytes(99)]
"""
TESTS = """
    from unittest import mock
    import lib
    class Mailer:
        def __init__(self): self.sent = []
        def send(self, text): self.sent.append(text)
    def test_logged(): lib.logged()
    def test_send(): lib.send()
    def test_marked(): lib.marked(lambda: 0)
    def test_harmless(): lib.harmless(Mailer(), mock.Mock())
"""


def test_a_leak_names_its_line_and_what_is_bounded_or_the_tests_own_is_none(weigh):
    harmless = [
        "RECENT.append(bytes(99)); del RECENT[:-200]",
        "QUEUE.append(bytes(99)); ONCE.setdefault(0, bytes(9999)); Request().bounded()",
        "sys.intern('a' * len(LOG)); logging.warning('%s', bytes(99)); warnings.warn(str(id([]))); print(99)",
        "mailer.send(bytes(99)); WAITING.put(bytes(99))",
    ]
    edits = [
        ("lib.py", "pass  # logged", "LOG.append(bytearray(200))"),
        ("lib.py", '["marks"] = [bytes(99)]', '.setdefault("marks", []).append(bytes(99))'),
        ("lib.py", "    def keys", "    @functools.cache\n    def keys"),
        ("lib.py", "    def bounded", "    @functools.lru_cache(10**6)\n    def bounded"),
        ("lib.py", "pass  # harmless", "; ".join(harmless[:3])),
    ]
    files = {"lib.py": LIBRARY + "    def mailed(mailer):\n        pass  # mailed"}
    files["test_a.py"] = TESTS + "    def test_mailed(): lib.mailed(Mailer())"
    result = weigh(["leak"], files, [*edits, ("lib.py", "pass  # mailed", harmless[3])])
    assert costs_in(result) == [("Request.__init__", "leak", "blocks"), ("logged", "leak", "blocks")]
    assert cost_of(result, "logged")["evidence"] == ["what stays is allocated at lib.py:11"]
    assert cost_of(result, "Request.__init__")["evidence"] == [
        "what stays is allocated at lib.py:5",
        "it is kept by the cache of Request.keys (lib.py:6)",
    ]


def test_a_leak_below_a_call_that_cannot_be_repeated_counts_only_if_it_outlives_the_test(weigh):
    library = """
        import socket
        KEPT, STACK = [], []
        def remember(): pass  # kept
        def push(): pass  # pushed
        def serve():
            socket.socket().close()
            remember(), push(), STACK.clear()
    """
    edits = [
        ("lib.py", f"pass  # {how}", f"{to}.append(bytearray(200))")
        for how, to in (("kept", "KEPT"), ("pushed", "STACK"))
    ]
    files = {"lib.py": library, "conftest.py": "", "test_a.py": "import lib\ndef test_serve(): lib.serve()"}
    assert costs_in(weigh(["leak"], files, edits)) == [("remember", "leak", "blocks")]


def test_a_list_that_the_call_is_to_fill_is_no_leak_and_a_filled_argument_hides_none(weigh):
    library = """
        import labels
        SEEN = []
        class Cart:
            def __init__(self): self.lines = []
            def add(self, price): self.lines.append(dict(price=price, notes=bytearray(200)))
        def render(out): out.write("text")
    """
    tests = """
        import io, lib
        def test_add(): lib.Cart().add(300)
        def test_render(tmp_path): (tmp_path / "file").write_text(""); lib.render(io.StringIO())
    """
    files = {"lib.py": library, "labels.py": "def of(price): return f'{price} cents'", "test_a.py": tests}
    edits = [
        ("lib.py", "notes=", "label=labels.of(price), notes="),
        ("lib.py", '"text")', '"text"); SEEN.append(bytearray(5000))'),
    ]
    assert costs_in(weigh(["leak"], {**files, "conftest.py": ""}, edits)) == [("render", "leak", "blocks")]


def test_a_cache_of_inputs_descriptors_threads_and_what_stays_for_each_loop_are_leaks(weigh):
    library = """
        import asyncio, functools, json, os, threading, weakref
        BY_LOOP = weakref.WeakKeyDictionary()
        def parse(body): return json.loads(body)
        def read(): os.close(os.open(__file__, os.O_RDONLY))
        def watch(): threading.Thread(target=int, daemon=True).start()
        async def offload(): BY_LOOP[asyncio.get_running_loop()] = None
        class Form:
            def __init__(self): self.history = []
            def set(self, name): pass
    """
    tests = """
        import asyncio, pytest, lib
        def test_parse(): lib.parse('{"id": 1, "new": true}')
        def test_read(): lib.read()
        def test_watch(): lib.watch()
        def test_set(): lib.Form().set("a")
        @pytest.fixture
        def run():
            with asyncio.Runner() as runner: yield runner.run
        def test_offload(run): run(lib.offload())
    """
    edits = [
        ("lib.py", "def parse", "@functools.cache\ndef parse"),
        ("lib.py", "os.close(os.open(__file__, os.O_RDONLY))", "os.open(__file__, os.O_RDONLY)"),
        ("lib.py", "target=int", "target=threading.Event().wait"),
        ("lib.py", "] = None", "] = asyncio.current_task()"),
        ("lib.py", "name): pass", "name): self.history.append([name])"),
    ]
    result = weigh(["leak"], {"lib.py": library, "test_a.py": tests, "conftest.py": ""}, edits)
    assert costs_in(result) == [(name, "leak", "blocks") for name in ("offload", "parse", "read", "watch")]
    assert (cost_of(result, "read")["unit"], cost_of(result, "watch")["unit"]) == (
        "descriptors a test",
        "threads a test",
    )


def test_a_new_cache_of_a_tests_texts_is_a_leak_also_behind_a_closure_that_was_made_at_import(weigh):
    library = """
        import functools, sys
        def make_renderer():
            def render(text): return f"<p>{text}</p>"
            return render
        def _is_plural(word): return word.endswith("s")
        class Label:
            def __init__(self, kind, word): self.word = word if kind == "noun" else sys.exit(2)
            def is_plural(self): return _is_plural(self.word)
        def _style(name): return f"class={name}"
        def heading(text): return _style("heading") + text
        class Index:
            def __init__(self): self.seen = {}
            def find(self, word): return len(word)
    """
    tests = """
        import pytest, lib
        render = lib.make_renderer()
        @pytest.fixture
        def index(): return lib.Index()
        @pytest.mark.parametrize("text", ["one"])
        def test_render(text): assert render(text) == "<p>one</p>"
        def test_find(index): assert index.find("ann") == 3 and lib.heading("News")
    """
    other_tests = """
        import pytest, lib
        @pytest.fixture
        def application(): return lib.make_renderer()
        def test_starts(application): pass
        def test_label(): assert lib.Label("noun", "cats").is_plural()
        class TestIndex:
            def setup_method(self): self.index = lib.Index()
            def test_find(self): assert self.index.find("ann") == 3
    """
    edits = [
        ("lib.py", "def render", "@functools.cache\n    def render"),
        ("lib.py", "def _is_plural", "@functools.cache\ndef _is_plural"),
        ("lib.py", "def _style", "@functools.cache\ndef _style"),
        ("lib.py", "return len(word)", "cache = self.seen; return cache.setdefault(word, len(word))"),
    ]
    files = {"lib.py": library, "test_a.py": tests, "test_b.py": other_tests, "conftest.py": ""}
    result = weigh(["leak"], files, edits)
    assert costs_in(result) == [("_is_plural", "leak", "blocks"), ("make_renderer", "leak", "blocks")]


def test_a_cache_without_a_bound_is_a_leak_where_the_parent_fills_a_bounded_one(weigh):
    library = """
        import functools, re
        def _pattern(text): return re.compile(text)
        def matcher(text): return lambda value: _pattern(text).match(value)
    """
    tests = "import lib\ndef test_matcher(): assert lib.matcher('a+')('aa')"
    edits = [("lib.py", "def _pattern", "@functools.cache\ndef _pattern")]
    result = weigh(["leak"], {"lib.py": library, "test_a.py": tests, "conftest.py": ""}, edits)
    assert costs_in(result) == [("_pattern", "leak", "blocks")]


@pytest.mark.parametrize(
    ("elsewhere", "is_given_back"),
    [
        ("del SEEN[:-1000]", True),
        ("if len(SEEN) > 1000: SEEN.clear()", True),
        ("while SEEN[0].at < time.monotonic() - 60: SEEN.pop(0)", True),
        ("SEEN = [entry for entry in SEEN if entry.expires > now]", True),
        ("SEEN = collections.deque(maxlen=10**6)", True),
        ("while SEEN[0] < threshold: SEEN.popleft()", True),
        ("if len(SEEN) > 1000: print('many')", False),
        ("if entry.is_known: SEEN.remove(entry)", False),
        ("SEEN.remove(entry)", False),
        ("if len(SEEN) > 0: print(SEEN)", False),
        ("if len(OTHER) > 1000: OTHER.clear()", False),
    ],
)
def test_a_bound_or_a_time_in_the_source_makes_a_leak_only_a_remark(tmp_path, elsewhere, is_given_back):
    (tmp_path / "lib.py").write_text(f"SEEN.append(entry)\n{elsewhere}")
    assert may_be_given_back(Index(tmp_path), [("lib.py", 1)]) == is_given_back
