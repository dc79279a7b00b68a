import pytest

from tests.daemon.stations import LAB
from tests.support.daemon import daemon_thread


@pytest.fixture(autouse=True)
def nobody_elses_bench(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("LABD_LAB", raising=False)
    monkeypatch.setenv("LOGNAME", "ada")


@pytest.fixture
def daemon(tmp_path):
    with daemon_thread(LAB, tmp_path / "state") as daemon:
        yield daemon


@pytest.fixture(scope="module")
def idle(tmp_path_factory):
    """For tests that must change nothing."""
    with daemon_thread(LAB, tmp_path_factory.mktemp("idle") / "state") as daemon:
        yield daemon
        assert daemon.get("runs") == []
        assert not daemon.get("status")["trip"]
        assert daemon.look(lambda truth: (truth.pumps["feed"].starts, truth.heaters["plate"].peak_setpoint)) == (0, 0)
