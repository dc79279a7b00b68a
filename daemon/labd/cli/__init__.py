"""The command line: parse, call, print."""

from labd.cli.app import main

__all__ = ["main"]
