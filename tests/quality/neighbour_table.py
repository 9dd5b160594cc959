"""The libraries and pytest plugins beside which `neighbours.py` runs the gate, each with a tiny project that uses it.

Every project doubles a number by way of its neighbour, so that the same two patches fit them all. Its code is the
module `app_NAME`, which its tests know as `app`.
"""

from dataclasses import dataclass, field

DOUBLING = "number * 2"
"""Every project's code has this expression once, and the patches replace it."""

PLAIN_CODE = """
    def double(number):
        return number * 2
"""
ASYNC_CODE = """
    import asyncio

    async def double(number):
        await asyncio.sleep(0)
        return number * 2
"""
# The breaking patch fails the first test and passes the second.
PLAIN_TESTS = """
    def test_double():
        assert app.double(21) == 42

    def test_zero():
        assert app.double(0) == 0
"""


@dataclass
class Neighbour:
    name: str
    """Its distribution's name."""
    code: str = PLAIN_CODE
    tests: str = PLAIN_TESTS
    also_needs: list[str] = field(default_factory=list)
    """Further distributions."""
    arguments: list[str] = field(default_factory=list)
    settings: str = ""
    """Lines of pytest.ini."""
    files: dict[str, str] = field(default_factory=dict)
    reports: dict[str, str] = field(default_factory=dict)
    """By a glob of the files that it writes, a pattern for the parts of them that are the same in every run."""
    server: str = ""
    """Either postgres or redis. The project finds it through POSTGRES_URL or REDIS_URL."""
    remembers_last_run: bool = False
    """If so, plain pytest first runs on the parent, as it would have in a developer's checkout."""

    @property
    def module(self):
        return "app_" + self.name.replace("-", "_")

    @property
    def requirements(self):
        return [self.name, *self.also_needs]


LIBRARIES = [
    Neighbour(
        "cryptography",
        """
        from cryptography.fernet import Fernet

        CIPHER = Fernet(Fernet.generate_key())

        def double(number):
            token = CIPHER.encrypt(str(number * 2).encode())
            return int(CIPHER.decrypt(token))
        """,
    ),
    Neighbour(
        "argon2-cffi",
        """
        from argon2 import PasswordHasher

        HASHER = PasswordHasher(time_cost=1, memory_cost=64, parallelism=2)

        def double(number):
            password = str(number * 2)
            HASHER.verify(HASHER.hash(password), password)
            return int(password)
        """,
    ),
    Neighbour(
        "pynacl",
        """
        from nacl.signing import SigningKey

        def double(number):
            key = SigningKey.generate()
            signed = key.sign(str(number * 2).encode())
            return int(key.verify_key.verify(signed))
        """,
    ),
    Neighbour(
        "psycopg",
        """
        import os
        import psycopg

        def double(number):
            with psycopg.connect(os.environ["POSTGRES_URL"]) as connection:
                return connection.execute("SELECT %s::int", [number * 2]).fetchone()[0]
        """,
        also_needs=["psycopg-binary"],
        server="postgres",
    ),
    Neighbour(
        "psycopg2-binary",
        """
        import contextlib
        import os
        import psycopg2
        from psycopg2.extras import RealDictConnection

        def double(number):
            connection = psycopg2.connect(os.environ["POSTGRES_URL"], connection_factory=RealDictConnection)
            with contextlib.closing(connection), connection.cursor() as cursor:
                cursor.execute("SELECT %s AS answer", [number * 2])
                return cursor.fetchone()["answer"]
        """,
        server="postgres",
    ),
    Neighbour(
        "asyncpg",
        """
        import asyncio
        import os
        import asyncpg

        async def ask(number):
            async with asyncpg.create_pool(os.environ["POSTGRES_URL"], min_size=1) as pool:
                return await pool.fetchval("SELECT $1::int", number * 2)

        def double(number):
            return asyncio.run(ask(number))
        """,
        server="postgres",
    ),
    Neighbour(
        "sqlalchemy",
        """
        from sqlalchemy import create_engine, select
        from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column

        class Base(DeclarativeBase):
            pass

        class Answer(Base):
            __tablename__ = "answers"
            value: Mapped[int] = mapped_column(primary_key=True)

        ENGINE = create_engine("sqlite://")
        Base.metadata.create_all(ENGINE)

        def double(number):
            with Session(ENGINE) as session:
                session.add(Answer(value=number * 2))
                return session.scalars(select(Answer)).one().value
        """,
    ),
    Neighbour(
        "aiosqlite",
        """
        import asyncio
        import aiosqlite

        async def ask(number):
            async with aiosqlite.connect(":memory:") as connection:
                rows = await connection.execute_fetchall("SELECT ?", [number * 2])
                return rows[0][0]

        def double(number):
            return asyncio.run(ask(number))
        """,
    ),
    Neighbour(
        "redis",
        """
        import os
        import redis

        CLIENT = redis.Redis.from_url(os.environ["REDIS_URL"])

        def double(number):
            CLIENT.set("answer", number * 2)
            return int(CLIENT.getdel("answer"))
        """,
        server="redis",
    ),
    Neighbour(
        "duckdb",
        """
        import duckdb

        CONNECTION = duckdb.connect()

        def double(number):
            return CONNECTION.execute("SELECT max(?) FROM range(1000)", [number * 2]).fetchone()[0]
        """,
    ),
    Neighbour(
        "boto3",
        """
        import boto3

        def double(number):
            keys = {"aws_access_key_id": "testing", "aws_secret_access_key": "testing"}
            queues = boto3.client("sqs", region_name="us-east-1", **keys)
            url = queues.create_queue(QueueName="answers")["QueueUrl"]
            queues.send_message(QueueUrl=url, MessageBody=str(number * 2))
            return int(queues.receive_message(QueueUrl=url)["Messages"][0]["Body"])
        """,
        """
        from moto import mock_aws

        @mock_aws
        def test_double():
            assert app.double(21) == 42
        """,
        also_needs=["moto"],
    ),
    Neighbour(
        "grpcio",
        """
        from concurrent.futures import ThreadPoolExecutor
        import grpc

        def answer(request, context):
            number = int(request)
            return str(number * 2).encode()

        def double(number):
            methods = {"Double": grpc.unary_unary_rpc_method_handler(answer)}
            server = grpc.server(ThreadPoolExecutor(1), [grpc.method_handlers_generic_handler("Numbers", methods)])
            port = server.add_insecure_port("127.0.0.1:0")
            server.start()
            try:
                with grpc.insecure_channel(f"127.0.0.1:{port}", [("grpc.enable_http_proxy", 0)]) as channel:
                    return int(channel.unary_unary("/Numbers/Double")(str(number).encode(), timeout=10))
            finally:
                server.stop(None).wait()
        """,
    ),
    Neighbour(
        "protobuf",
        """
        from google.protobuf.wrappers_pb2 import Int64Value

        def double(number):
            wire = Int64Value(value=number * 2).SerializeToString()
            return Int64Value.FromString(wire).value
        """,
    ),
    Neighbour(
        "pydantic",
        """
        from pydantic import BaseModel, field_validator, validate_call

        class Answer(BaseModel):
            value: int

            @field_validator("value")
            @classmethod
            def doubled(cls, number):
                return number * 2

        @validate_call
        def double(number: int) -> int:
            return Answer(value=number).model_dump()["value"]
        """,
    ),
    Neighbour(
        "celery",
        """
        from celery import Celery

        celery = Celery(broker="memory://", backend="cache+memory://")
        celery.conf.broker_transport_options = {"polling_interval": 0.01}

        @celery.task
        def work(number):
            return number * 2

        def double(number):
            return work.delay(number).get(timeout=10, interval=0.01)
        """,
        """
        import pytest
        from celery.contrib.testing.worker import start_worker

        @pytest.fixture(scope="session")
        def worker():
            with start_worker(app.celery, perform_ping_check=False):
                yield

        def test_double(worker):
            assert app.double(21) == 42
        """,
    ),
    Neighbour(
        "lxml",
        """
        from lxml import etree

        def double(number):
            document = etree.fromstring(f"<answers><answer>{number * 2}</answer></answers>")
            return int(document.xpath("sum(//answer)"))
        """,
    ),
    Neighbour(
        "polars",
        """
        import polars

        # This starts the pool of threads, which does not survive a fork.
        GROUPS = polars.DataFrame({"group": [1, 2] * 500}).group_by("group").len()

        def double(number):
            answers = GROUPS.lazy().with_columns(answer=polars.lit(number * 2))
            return answers.group_by("answer").len().collect()["answer"][0]
        """,
    ),
    Neighbour(
        "pandas",
        """
        import pandas

        def double(number):
            table = pandas.DataFrame({"name": ["a", "b"], "number": [number, 0]})
            return table["number"].apply(lambda number: number * 2).sum()
        """,
    ),
    Neighbour(
        "pyarrow",
        """
        import io
        import pyarrow
        from pyarrow import parquet

        def double(number):
            file = io.BytesIO()
            parquet.write_table(pyarrow.table({"answer": [number * 2]}), file)
            return parquet.read_table(pyarrow.py_buffer(file.getvalue()))["answer"][0].as_py()
        """,
    ),
    Neighbour(
        "numba",
        """
        import numba

        @numba.njit(cache=True)
        def double(number):
            return number * 2
        """,
    ),
    Neighbour(
        "joblib",
        """
        from joblib import Parallel, delayed

        def double(number):
            # cloudpickle sends this function's code to another process.
            def work():
                return number * 2

            return Parallel(n_jobs=2)([delayed(work)()])[0]
        """,
    ),
    Neighbour(
        "pillow",
        """
        import io
        from PIL import Image

        def double(number):
            file = io.BytesIO()
            Image.new("L", (8, 8), number * 2).save(file, "PNG")
            return Image.open(file).getpixel((0, 0))
        """,
    ),
    Neighbour(
        "httpx",
        """
        import httpx

        def answer(request):
            number = int(request.url.params["number"])
            return httpx.Response(200, json=number * 2)

        def double(number):
            with httpx.Client(transport=httpx.MockTransport(answer)) as client:
                return client.get("http://numbers.invalid/", params={"number": number}).json()
        """,
    ),
    Neighbour(
        "aiohttp",
        """
        import asyncio
        from aiohttp import test_utils, web

        async def answer(request):
            number = await request.json()
            return web.json_response(number * 2)

        async def ask(number):
            site = web.Application()
            site.router.add_post("/", answer)
            async with test_utils.TestClient(test_utils.TestServer(site)) as client:
                response = await client.post("/", json=number)
                return await response.json()

        def double(number):
            return asyncio.run(ask(number))
        """,
    ),
    Neighbour(
        "flask",
        """
        from flask import Flask, g, request

        site = Flask(__name__)

        @site.get("/<int:number>")
        def answer(number):
            g.path = request.path
            return {"answer": number * 2}

        def double(number):
            return site.test_client().get(f"/{number}").json["answer"]
        """,
    ),
    Neighbour(
        "fastapi",
        """
        from fastapi import Depends, FastAPI
        from fastapi.testclient import TestClient

        site = FastAPI()

        def doubled(number: int):
            yield number * 2

        @site.get("/{number}")
        async def answer(value: int = Depends(doubled)):
            return value

        def double(number):
            with TestClient(site) as client:
                return client.get(f"/{number}").json()
        """,
        also_needs=["httpx"],
    ),
    Neighbour(
        "gevent",
        """
        import time
        import gevent

        def work(number):
            time.sleep(0.001)
            return number * 2

        def double(number):
            return gevent.spawn(work, number).get()
        """,
        files={"conftest.py": "from gevent import monkey\n\nmonkey.patch_all()\n"},
    ),
    Neighbour(
        "trio",
        """
        import trio

        async def work(number):
            await trio.sleep(0)
            return await trio.to_thread.run_sync(int, number * 2)

        def double(number):
            return trio.run(work, number)
        """,
    ),
    Neighbour(
        "sentry-sdk",
        """
        import sentry_sdk

        # Without an address it sends nothing, but it still patches threads, logging, subprocess and http.client.
        sentry_sdk.init(dsn="", traces_sample_rate=1.0, auto_enabling_integrations=False)

        @sentry_sdk.trace
        def work(number):
            return number * 2

        def double(number):
            with sentry_sdk.start_span(name="double"):
                return work(number)
        """,
    ),
    Neighbour(
        "loguru",
        """
        from loguru import logger

        # A queue and a thread stand between the logger and its file.
        logger.add("app.log", format="{function}: {message}", enqueue=True)

        @logger.catch(reraise=True)
        def double(number):
            answer = number * 2
            logger.info("the answer is {}", answer)
            return answer
        """,
        reports={"app.log": ".+"},
    ),
    Neighbour(
        "beartype",
        """
        def double(number: int) -> int:
            return number * 2
        """,
        """
        import pytest
        from beartype.roar import BeartypeCallHintParamViolation

        def test_double():
            assert app.double(21) == 42

        def test_text_is_refused():
            with pytest.raises(BeartypeCallHintParamViolation):
                app.double("21")
        """,
        files={"conftest.py": "from beartype.claw import beartype_package\n\nbeartype_package('app_beartype')\n"},
    ),
    Neighbour(
        "freezegun",
        """
        import time

        def double(number):
            return time.time() + number * 2
        """,
        """
        from freezegun import freeze_time

        @freeze_time("1970-01-01")
        def test_double():
            assert app.double(21) == 42
        """,
    ),
    Neighbour(
        "blockbuster",
        """
        import sqlite3

        # It is opened before blockbuster patches its class.
        CONNECTION = sqlite3.connect(":memory:")

        async def double(number):
            return number * 2

        async def query_in_the_loop():
            return CONNECTION.execute("SELECT 1")
        """,
        """
        import asyncio
        import pytest
        from blockbuster import BlockingError, blockbuster_ctx

        @pytest.fixture(autouse=True)
        def no_blocking_calls():
            with blockbuster_ctx():
                yield

        def test_double():
            assert asyncio.run(app.double(21)) == 42

        def test_a_query_blocks():
            with pytest.raises(BlockingError):
                asyncio.run(app.query_in_the_loop())
        """,
    ),
]

PLUGINS = [
    Neighbour(
        "pytest-cov",
        arguments=["--cov=app_pytest_cov", "--cov-branch", "--cov-report=xml", "--cov-fail-under=100"],
        reports={"coverage.xml": "<line .*>"},
    ),
    Neighbour("pytest-xdist", arguments=["-n", "2"]),
    Neighbour(
        "pytest-asyncio",
        ASYNC_CODE,
        """
        import pytest

        @pytest.fixture
        async def zero():
            yield await app.double(0)

        async def test_double(zero):
            assert await app.double(21) == 42 + zero
        """,
        settings="asyncio_mode = auto",
    ),
    Neighbour(
        "anyio",
        """
        import anyio

        async def double(number):
            await anyio.sleep(0)
            return number * 2
        """,
        """
        import pytest

        @pytest.mark.anyio
        async def test_double():
            assert await app.double(21) == 42
        """,
        also_needs=["trio"],
    ),
    Neighbour(
        "pytest-django",
        """
        from django.contrib.auth.models import Group

        def double(number):
            Group.objects.create(name=str(number * 2))
            return int(Group.objects.get().name)
        """,
        """
        def test_double(db, django_assert_num_queries):
            with django_assert_num_queries(2):
                assert app.double(21) == 42

        def test_zero(transactional_db):
            assert app.double(0) == 0
        """,
        also_needs=["django", "psycopg", "psycopg-binary"],
        settings="DJANGO_SETTINGS_MODULE = site_settings",
        files={
            "site_settings.py": """
                import os
                from urllib.parse import urlsplit

                SERVER = urlsplit(os.environ["POSTGRES_URL"])
                ADDRESS = {"HOST": SERVER.hostname, "PORT": SERVER.port, "USER": SERVER.username}
                DATABASES = {"default": {"ENGINE": "django.db.backends.postgresql", "NAME": "postgres", **ADDRESS}}
                INSTALLED_APPS = ["django.contrib.contenttypes", "django.contrib.auth"]
            """
        },
        server="postgres",
    ),
    Neighbour(
        "pytest-mock",
        """
        import os

        def double(number):
            return number * 2 if os.path.exists("licence") else None
        """,
        """
        def test_double(mocker):
            exists = mocker.patch("os.path.exists", return_value=True)
            spy = mocker.spy(app, "double")
            assert app.double(21) == 42
            spy.assert_called_once_with(21)
            exists.assert_called_once_with("licence")
        """,
    ),
    Neighbour("pytest-timeout", arguments=["--timeout=60"]),
    Neighbour("pytest-randomly"),
    Neighbour("pytest-rerunfailures", arguments=["--reruns=2"]),
    Neighbour("pytest-repeat", arguments=["--count=2"]),
    Neighbour("pytest-sugar", arguments=["--force-sugar"]),
    Neighbour("pytest-split", arguments=["--splits=2", "--group=1"]),
    Neighbour("pytest-testmon", arguments=["--testmon"], remembers_last_run=True),
    Neighbour(
        "pytest-html",
        also_needs=["pytest-metadata"],
        arguments=["--html=report.html", "--self-contained-html"],
        reports={"report.html": r"\d+ (?:Failed|Passed)"},
    ),
    Neighbour(
        "pytest-json-report",
        also_needs=["pytest-metadata"],
        arguments=["--json-report"],
        reports={".report.json": r'"(?:outcome|exitcode)": [^,}]+'},
    ),
    Neighbour(
        "allure-pytest",
        arguments=["--alluredir=allure-results", "--clean-alluredir"],
        reports={"allure-results/*-result.json": r'"(?:status|fullName)": "[^"]+"'},
    ),
    Neighbour(
        "pytest-env",
        """
        import os

        OFFSET = int(os.environ["APP_OFFSET"])

        def double(number):
            return number * 2 + OFFSET
        """,
        settings="env = APP_OFFSET=0",
    ),
    Neighbour(
        "pytest-socket",
        tests="""
        import socket
        import pytest
        from pytest_socket import SocketBlockedError

        def test_double():
            assert app.double(21) == 42

        def test_sockets_are_refused():
            with pytest.raises(SocketBlockedError):
                socket.socket()
        """,
        arguments=["--disable-socket"],
    ),
    Neighbour(
        "pytest-order",
        tests="""
        import pytest

        answers = []

        @pytest.mark.order(2)
        def test_double():
            assert answers == [42]

        @pytest.mark.order(1)
        def test_ask():
            answers.append(app.double(21))
        """,
    ),
    Neighbour(
        "pytest-check",
        tests="""
        def test_double(check):
            check.equal(app.double(21), 42)
            check.equal(app.double(0), 0)
        """,
    ),
    Neighbour(
        "pytest-bdd",
        tests="""
        from pytest_bdd import parsers, scenario, then, when

        @scenario("doubling.feature", "A number is doubled")
        def test_double():
            pass

        @when(parsers.parse("I double {number:d}"), target_fixture="answer")
        def ask(number):
            return app.double(number)

        @then(parsers.parse("I get {expected:d}"))
        def compare(answer, expected):
            assert answer == expected
        """,
        files={
            "doubling.feature": """
                Feature: Doubling
                    Scenario: A number is doubled
                        When I double 21
                        Then I get 42
            """
        },
    ),
    Neighbour(
        "syrupy",
        tests="""
        def test_double(snapshot):
            assert app.double(21) == snapshot

        def test_zero(snapshot):
            assert app.double(0) == snapshot
        """,
        files={
            "__snapshots__/test_app_syrupy.ambr": """
                # serializer version: 1
                # name: test_double
                  42
                # ---
                # name: test_zero
                  0
                # ---
            """
        },
    ),
    Neighbour(
        "pyfakefs",
        """
        from pathlib import Path

        def double(file):
            number = int(Path(file).read_text())
            return number * 2
        """,
        """
        def test_double(fs):
            fs.create_file("/numbers/first", contents="21")
            assert app.double("/numbers/first") == 42
        """,
    ),
    Neighbour(
        "time-machine",
        """
        import time

        def double(number):
            return time.time() + number * 2
        """,
        """
        def test_double(time_machine):
            time_machine.move_to(0, tick=False)
            assert app.double(21) == 42
        """,
    ),
    Neighbour(
        "typeguard",
        """
        def double(number: int) -> int:
            return number * 2
        """,
        """
        import pytest
        from typeguard import TypeCheckError

        def test_double():
            assert app.double(21) == 42

        def test_text_is_refused():
            with pytest.raises(TypeCheckError):
                app.double("21")
        """,
        arguments=["--typeguard-packages=app_typeguard"],
    ),
    Neighbour(
        "requests-mock",
        """
        import requests

        def double(url):
            number = requests.get(url).json()
            return number * 2
        """,
        """
        def test_double(requests_mock):
            requests_mock.get("http://numbers.invalid/", json=21)
            assert app.double("http://numbers.invalid/") == 42
            assert requests_mock.call_count == 1
        """,
    ),
    Neighbour(
        "pytest-httpserver",
        """
        import requests

        def double(url):
            number = requests.get(url).json()
            return number * 2
        """,
        """
        def test_double(httpserver):
            httpserver.expect_oneshot_request("/").respond_with_json(21)
            assert app.double(httpserver.url_for("/")) == 42
        """,
        also_needs=["requests"],
    ),
]

NEIGHBOURS = {neighbour.name: neighbour for neighbour in (*LIBRARIES, *PLUGINS)}
