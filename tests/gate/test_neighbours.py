"""Benchmarks that do not get on with a second process, or with being called twice."""

import socket

from tests.projects import FAKE_CLOCK

TESTS = """
    import io, lib, pathlib, pytest, socket, sys
    @pytest.fixture(scope="session")
    def server():
        with socket.create_server(("127.0.0.1", {port})): yield
    @pytest.fixture
    def file():
        path = pathlib.Path({path!r})
        path.write_text("x")
        yield
        path.unlink()
    def test_port(bench, server): bench(lambda: spend(lib.TIME))
    def test_file(benchmark, file): benchmark(spend, 100)
    def main():
        with io.TextIOWrapper(sys.stdout.buffer) as out: out.write("x")
        sys.stdout.close()
        spend(100)
    def test_closes(bench): bench(main)
"""


def test_a_fixed_port_a_fixed_file_and_a_closed_output_are_no_failures(project):
    with socket.create_server(("127.0.0.1", 0)) as free:
        tests = TESTS.format(port=free.getsockname()[1], path=str(project.outputs / "fixed"))
    project.commit({"conftest.py": FAKE_CLOCK, "test_a.py": tests, "lib.py": "TIME = 100"})
    project.write({"lib.py": "TIME = 120"})
    reasons = project.against("--maremark-all").reasons()
    assert reasons == {"test_port": "slower", "test_file": "equivalent", "test_closes": "equivalent"}


def test_a_malformed_expression_is_wrong_use(project):
    project.commit({"test_a.py": "def test_a(): pass"})
    project.write({"lib.py": ""})
    result = project.against("-k", "a and")
    assert (result.code, result.record.exists()) == (4, False)
    assert "wrong expression passed to -k" in result.output
