"""What a test needs from outside the project."""

import os
import shutil
from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[3] / "shared"


def need(program):
    """The program's path. Without it the test is skipped, except in CI, which has to install it."""
    path = shutil.which(program)
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is not installed")
    return path


def shared(name):
    """A path in the folder of reference data beside the checkout, which is not part of the project."""
    path = SHARED / name
    if not path.exists():
        pytest.skip(f"../shared/{name} is absent")
    return path
