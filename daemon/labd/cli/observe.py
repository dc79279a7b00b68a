"""`labd observe`: the observer, on any sensor log."""

from pathlib import Path

import typer


def observe(file: Path) -> None:
    """Say what happened in a sensor log."""
    import labd.observe
    from labd.observe.table import read_table

    table = read_table(file)
    for column in table.columns[1:]:
        typer.echo(f"{column}: {labd.observe.observe(table.numbers(table.columns[0]), table.numbers(column)).text}")
