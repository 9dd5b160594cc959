"""One run over several machines: shards, and a remote xdist worker on loopback."""

import shutil
import subprocess
import sys

import pytest

from tests.projects import FAKE_CLOCK

SUITE = {
    "conftest.py": FAKE_CLOCK,
    "lib.py": "TIME, BAD = 100, 0",
    "test_a.py": """
        import lib
        def test_one(bench): bench(lambda: spend(lib.TIME))
        def test_two(bench): bench(lambda: spend(10_000 / lib.TIME))
        def test_seed(maremark_seed): assert maremark_seed != lib.BAD
    """,
    "test_b.py": """
        from hypothesis import given, settings, strategies as st
        @settings(max_examples=20)
        @given(st.lists(st.integers()))
        def test_drawn(items): assert len(set(items)) <= len(items)
    """,
}
SEEDS = "--maremark-seeds=1-3"


def joined(project, results):
    path = project.fresh(".jsonl")
    path.write_bytes(b"".join(result.record.read_bytes() for result in results))
    return path


def test_joined_shards_score_as_the_whole(project):
    project.commit(SUITE)
    parent = project.record(SEEDS)
    project.commit({"lib.py": "TIME, BAD = 100, 2"})
    shards = [project.record(SEEDS, f"--maremark-shard={index}/2") for index in (1, 2)]
    result = project.freeze(parent, joined(project, shards[::-1]))
    assert result.code == 1
    assert result.decision["line_counts"] == {"parent": 6, "patch": 6}
    assert result.reasons()["test_seed"] == "regression"
    assert len(result.reasons()) == 4
    for parts, cause in ((shards[:1], "shard 2/2 is missing"), ([*shards, shards[0]], "shard 1/2 is repeated")):
        broken = project.freeze(parent, joined(project, parts))
        assert broken.code == 12
        assert cause in broken.output


@pytest.mark.usefixtures("checks_alone", "short_windows")
def test_shards_of_the_gate_keep_both_sides_of_a_benchmark_together(project):
    project.commit(SUITE)
    project.write({"lib.py": "TIME, BAD = 300, 2"})
    shards = [project.against("--maremark-seeds=1,2", f"--maremark-shard={index}/2") for index in (1, 2)]
    assert [shard.statuses() for shard in shards] == [shard.parent.statuses() for shard in shards]
    result = project.freeze(joined(project, [shard.parent for shard in shards]), joined(project, shards))
    assert result.reasons() == {
        "test_one": "slower",
        "test_two": "faster",
        "test_seed": "regression",
        "test_drawn": "both_pass",
    }
    assert project.freeze(shards[0].parent, shards[0]).code == 12


SERVER = """
import execnet.gateway_base
from execnet.script import socketserver
socketserver.execmodel = model = execnet.gateway_base.get_execmodel("thread")
listener = socketserver.bind_and_listen("127.0.0.1:0", model)
print("port", listener.getsockname()[1], flush=True)
socketserver.startserver(listener, loop=False)
"""


def test_a_remote_worker_draws_what_a_local_run_draws(project, monkeypatch, real_starts):
    project.commit(SUITE | {"test_b.py": SUITE["test_b.py"].replace("integers()", "text('abcdef')")})
    local = project.record(SEEDS)
    monkeypatch.setenv("PYTHONHASHSEED", "0")
    with subprocess.Popen([sys.executable, "-P", "-c", SERVER], stdout=subprocess.PIPE, text=True) as server:
        try:
            port = next(line.split()[1] for line in server.stdout if line.startswith("port"))
            copy = shutil.copytree(project.path, project.outputs / "remote")
            (copy / ".git/info/exclude").write_text("_pytest/\npytest/\npy.py\n")  # xdist sends its own pytest there
            remote = project.record(SEEDS, "-d", "--tx", f"socket=127.0.0.1:{port}//chdir={copy}")
        finally:
            server.kill()
    assert remote.code == 0
    assert remote.statuses() == local.statuses()
    here, there = (sorted(run.lines("property"), key=str) for run in (local, remote))
    assert here == there
    assert len(here) == 6
    assert not remote.lines("note")
    assert project.freeze(local, remote).code == 0


def test_a_worker_starts_without_the_heavy_libraries():
    program = """if True:
        import importlib, sys
        from pytest_maremark.plugin.worker.serving import PRELOADED
        list(map(importlib.import_module, PRELOADED))
        print(*sorted({"numpy", "scipy", "hypothesis", "matplotlib"} & sys.modules.keys()))
    """
    assert subprocess.check_output([sys.executable, "-c", program]).split() == []
