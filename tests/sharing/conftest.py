import warnings

import pytest

from tests.support.needs import need
from tests.support.postgres import initdb, postgres


@pytest.fixture(scope="session")
def server():
    pytest.importorskip("optuna")
    pytest.importorskip("psycopg")
    need(initdb())
    with postgres() as server:
        yield server


@pytest.fixture
def database(server, monkeypatch):
    warnings.filterwarnings("ignore", ".* experimental")  # as labd does, but pytest resets the filters
    server.start()
    monkeypatch.setenv("LABD_SHARED_DATABASE", server.url)
    return server
