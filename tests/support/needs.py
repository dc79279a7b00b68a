"""What a test needs from outside the project. Without it the test is skipped, except in CI, where it fails."""

import os
import shutil
from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[3] / "shared"


def lacking(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def need(program):
    """The program's path."""
    return shutil.which(program) or lacking(f"{program} is not installed")


def shared(name):
    """A path in the folder of reference data beside the checkout, which is not part of the project."""
    return SHARED / name if (SHARED / name).exists() else lacking(f"../shared/{name} is absent")
