import logging

import pytest
import structlog

from labd.core import secrets
from labd.service.alerts import dispatcher
from tests.ops.rig import Pager


@pytest.fixture(autouse=True)
def isolated(monkeypatch):
    """Secrets and the log's set-up belong to the process, so each test gets its own."""
    monkeypatch.setattr(secrets, "_known", {})
    monkeypatch.setattr(logging.root, "handlers", [])
    monkeypatch.setenv("no_proxy", "*")
    for name in ("PAGE_ME", "PAGE_SECOND", "HEARTBEAT_URL", "CREDENTIALS_DIRECTORY", "NOTIFY_SOCKET", "LABD_LOG"):
        monkeypatch.delenv(name, raising=False)
    before = structlog.get_config()
    yield
    structlog.configure(**before)
    logging.captureWarnings(False)


@pytest.fixture
def pager(monkeypatch):
    for name, seconds in {"GATHER": 0.05, "FIRST_RETRY": 0.1}.items():
        monkeypatch.setattr(dispatcher, name, seconds)
    server = Pager()
    yield server
    server.close()
