import os
import signal
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

import psycopg
import pytest

import remand
from cluster import Cluster
from support import Project, free_port, wait_until

NOBODY = 65534


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    project = Project(tmp_path)
    yield project
    for process in project.started:
        process.kill()
        process.communicate()


@pytest.fixture
def table(project):
    """Opens the table `orders`, with these lines in its section."""
    with ExitStack() as engines:

        def open_table(keys="", **options):
            engine = engines.enter_context(remand.Engine(project.configure(keys)))
            return engine.table("orders", **options)

        yield open_table


@pytest.fixture(scope="session")
def server():
    """PostgreSQL's URL. It refuses to run as root."""
    user = {"user": NOBODY, "group": NOBODY} if os.geteuid() == 0 else {}
    with tempfile.TemporaryDirectory() as directory:
        Path(directory).chmod(0o777)
        quiet = {"cwd": directory, "stdout": subprocess.DEVNULL, **user}
        initdb = ["initdb", "-Ddata", "-Upostgres", "-Atrust", "-EUTF8", "--no-locale", "--no-sync"]
        subprocess.run(initdb, check=True, **quiet)
        port = str(free_port())
        command = ["postgres", "-Ddata", "-h127.0.0.1", "-p", port, "-k", directory]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL, **quiet) as postgres:
            try:
                ready = ["pg_isready", "-qh127.0.0.1", "-Upostgres", "-p", port]
                wait_until("PostgreSQL answers", lambda: subprocess.call(ready) == 0)
                yield f"postgres://postgres@127.0.0.1:{port}/postgres"
            finally:
                postgres.send_signal(signal.SIGINT)


@pytest.fixture
def database(server, monkeypatch):
    """A connection to an empty database, whose URL is in DATABASE_URL."""
    monkeypatch.setenv("DATABASE_URL", server)
    with psycopg.connect(server, autocommit=True) as connection:
        connection.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
        yield connection


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("spark")) as running:
        yield running
