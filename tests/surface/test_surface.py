"""Whatever a release offered keeps working. Each VERSION.txt here lists that, and is never edited."""

from pathlib import Path

from tests.surface.listing import surface

HERE = Path(__file__).parent


def test_nothing_that_was_released_has_gone(tmp_path):
    released = {line for file in HERE.glob("*.txt") for line in file.read_text("utf-8").splitlines()}
    today = surface(tmp_path)
    assert len(released) > 2000
    assert sorted(released - today) == []
    with_json = {item.split()[2] for item in today if item.startswith("command ") and item.endswith(" --json")}
    assert with_json == {item.split()[2] for item in today if item.startswith("json ")}, "call it in observed.py"
