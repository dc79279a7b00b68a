"""Rules of docs/architecture.md that import-linter cannot check."""

import ast
import re
from pathlib import Path

import pytest

import labd
from tests.support.needs import shared

PACKAGE = Path(labd.__file__).parent
SQL = re.compile(
    r"\b(SELECT\b.*\bFROM|INSERT (OR \w+ )?INTO|UPDATE \w+ SET|DELETE FROM|CREATE \w+ TABLE|PRAGMA)\b", re.S
)


def test_all_sql_is_in_the_store():
    parts = {
        file.relative_to(PACKAGE).parts[0]
        for file in PACKAGE.rglob("*.py")
        for node in ast.walk(ast.parse(file.read_bytes()))
        if isinstance(node, ast.Constant) and SQL.search(str(node.value))
    }
    assert parts == {"store"}


@pytest.mark.parametrize(("ci", "outcome"), [("true", pytest.fail.Exception), ("", pytest.skip.Exception)])
def test_missing_reference_data_fails_in_ci_and_skips_elsewhere(monkeypatch, ci, outcome):
    monkeypatch.setenv("CI", ci)
    with pytest.raises((pytest.fail.Exception, pytest.skip.Exception), match="absent") as raised:
        shared("no-such-data")
    assert raised.type is outcome
