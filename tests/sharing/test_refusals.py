"""What is wrong with a shared campaign is said before anything is queued."""

import sys

import pytest

from labd.core.errors import FileError
from labd.store.store import Store
from tests.sharing.campaigns import campaign
from tests.support.daemon import command
from tests.support.postgres import PASSWORD, QUOTED
from tests.support.simulated import Simulated

LAB = "name: {name}\nsimulated: yes-it-is\nsimulation: {{operator: [{{values: {{yield: 50}}}}]}}"


def refusal(folder, experiment):
    with pytest.raises(FileError) as raised:
        Simulated(LAB.format(name="second"), folder).run(experiment)
    with Store(folder) as store:
        assert not store.runs.all()
    return str(raised.value)


@pytest.fixture
def begun(database, tmp_path):
    _, experiment = campaign(1)
    assert Simulated(LAB.format(name="first"), tmp_path / "first").run(experiment).status == "completed"
    return experiment


@pytest.mark.parametrize(
    ("old", "new", "place"),
    [
        ("90 degC", "95 degC", "1: parameters"),
        ("timeout: 1 h", "timeout: 2 h", "4: procedure"),
        ("maximize", "minimize", "6: goal"),
        ("steps: 1", "steps: 2", "7: budget"),
    ],
)
def test_a_file_that_differs_is_refused(begun, tmp_path, old, new, place):
    said = refusal(tmp_path / "second", begun.replace(old, new))
    assert said.startswith(f"experiment.yaml:{place}: this file differs")
    assert "with which first began" in said


def test_layout_comments_and_what_is_local_may_differ(begun, tmp_path):
    theirs = "# ours\nname: other\nagent: {pending: 2}\n" + begun.replace("{steps: 1}", "\n  steps: 1")
    assert "budget of 1" in Simulated(LAB.format(name="second"), tmp_path / "second").run(theirs).reason


def test_check_compares_too_and_a_rehearsal_leaves_the_real_campaign_alone(begun, tmp_path):
    (lab := tmp_path / "lab.yaml").write_text(LAB.format(name="second"))
    (experiment := tmp_path / "other.yaml").write_text(begun.replace("steps: 1", "steps: 2"))
    assert "differs in budget" in command("check", experiment, "--lab", lab, "--state", tmp_path, code=2).stderr
    lab.write_text("name: real")
    assert "Warning" not in command("check", experiment, "--lab", lab, "--state", tmp_path).stdout


@pytest.mark.parametrize(
    ("spoil", "advice"),
    [
        (lambda url: "", "set LABD_SHARED_DATABASE"),
        (lambda url: url.replace(QUOTED, "wr0ng-s3cret"), "password authentication failed"),
        (lambda url: url.replace(QUOTED, PASSWORD), "write @ as %40"),
        (lambda url: url.replace(QUOTED, "t0p%s3cret"), "write @ as %40"),
        (lambda url: url.replace("postgresql", "mysql"), "must look like"),
        (lambda url: url + "-typo", "does not exist"),
    ],
)
def test_a_wrong_url_is_explained_without_the_password(database, tmp_path, monkeypatch, spoil, advice):
    monkeypatch.setenv("LABD_SHARED_DATABASE", spoil(database.url))
    said = refusal(tmp_path, campaign(1)[1])
    assert advice in said
    assert "s3cret" not in said


def test_without_the_extra_it_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "optuna", None)
    assert "labd[shared]" in refusal(tmp_path, campaign(1)[1])


def test_only_a_campaign_can_be_shared(tmp_path):
    recipe = "procedure: [{wait: {duration: 1 s}}]\nshared: {campaign: x}"
    assert refusal(tmp_path, recipe).startswith("experiment.yaml:2: shared: is for a campaign")
