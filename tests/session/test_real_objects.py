"""While we count, the project has the libraries' own objects, and they behave as in plain pytest."""

from pytest_maremark.costs.inside.sends.records import Summary


def repeats_in(journal):
    """By test, how often its one statement was counted."""
    loops_by_test = {test.partition("::")[2]: Summary.from_json(sent).loops for test, sent in journal.sent.items()}
    return {test: [loop.times for loop in loops] for test, loops in loops_by_test.items() if loops}


def test_sqlite(project, watched):
    library = """
        def thrice(send):
            for n in range(3): send(f"select {n}")
        def bind(database, value): database.execute("select ?", (value,))
    """
    tests = """
        import asyncio, importlib, sqlite3, sys, types, warnings, lib, pytest
        from blockbuster import BlockingError, blockbuster_ctx
        @pytest.fixture
        def database():
            yield (database := sqlite3.connect(":memory:"))
            database.close()
        def test_types(database):
            assert type(sqlite3.connect) is types.BuiltinFunctionType and type(database) is sqlite3.Connection
            assert type(database.cursor()) is type(database.execute("select 1")) is sqlite3.Cursor
            lib.thrice(database.execute)
        def test_script(database): lib.thrice(database.executescript)
        def test_factories():
            class Cursor(sqlite3.Cursor):
                def execute(self, text): return super().execute(text)
            class Connection(sqlite3.Connection): pass
            database = sqlite3.connect(":memory:", factory=Connection)
            assert type(database) is Connection and type(database.cursor(Cursor)) is Cursor
            lib.thrice(database.cursor(Cursor).execute)
            database.close()
        def test_trace(database):
            database.set_trace_callback((heard := []).append)
            lib.thrice(database.execute)
            assert heard == ["select 0", "select 1", "select 2"]
        def test_on_the_loop(database):
            async def blocks(): lib.bind(database, 1)
            with blockbuster_ctx(), pytest.raises(BlockingError): asyncio.run(blocks())
        def test_our_own_work_does_not_block(database):
            async def allowed(): lib.thrice(database.execute)
            with blockbuster_ctx() as watcher:
                watcher.functions["sqlite3.Connection.execute"].deactivate()
                asyncio.run(allowed())
        def test_imported_again(database):
            del sys.modules["sqlite3"]
            importlib.import_module("sqlite3")
            lib.thrice(database.execute)
        @pytest.mark.parametrize("adapt", [warnings.warn, lambda old: warnings.warn(old, stacklevel=2)])
        def test_a_filter_of_warnings_knows_the_caller(database, adapt):
            sqlite3.register_adapter(UserWarning, adapt)
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("ignore")
                warnings.filterwarnings("always", module="lib")
                lib.bind(database, UserWarning())
            assert len(caught) == 1
    """
    project.write({"lib.py": library, "test_a.py": tests})
    result, journal = watched()
    assert (result.code, journal.fault) == (0, "")
    names = ("types", "script", "factories", "trace", "our_own_work_does_not_block", "imported_again")
    assert repeats_in(journal) == {f"test_{name}": [3] for name in names}


def test_psycopg2(project, watched, postgres):
    library = """
        def thrice(cursor, query="select %s"):
            for n in range(3): cursor.execute(query, [n])
    """
    tests = f"""
        import lib, psycopg2, pytest
        from psycopg2 import extensions, extras, sql
        def test_types():
            connection = psycopg2.connect({postgres!r})
            assert type(connection) is extensions.connection and type(connection.cursor()) is extensions.cursor
            lib.thrice(connection.cursor(), sql.SQL("select {{}}, %s").format(sql.Literal(1)))
        def test_factories():
            connection = psycopg2.connect({postgres!r}, connection_factory=extras.RealDictConnection)
            assert type(connection) is extras.RealDictConnection and type(connection.cursor()) is extras.RealDictCursor
            lib.thrice(connection.cursor())
        def test_refused():
            cursor = psycopg2.connect({postgres!r}).cursor()
            with pytest.raises(psycopg2.ProgrammingError): lib.thrice(cursor, sql.Literal(object()))
    """
    project.write({"lib.py": library, "test_a.py": tests})
    result, journal = watched()
    assert (result.code, journal.fault) == (0, "")
    assert repeats_in(journal) == {"test_types": [3], "test_factories": [3]}
