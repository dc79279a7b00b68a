"""A simulated run in a process of its own, so that it shares no clock, signal or event loop with its caller."""

import json
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from labd.core.errors import InputError, LabdError


def command(
    experiment: Path, lab: Path, state: Path, seed: int, station: str | None, fixed: Mapping[str, object]
) -> list[str]:
    options = [f"--lab={lab}", f"--state={state}", f"--seed={seed}", *([f"--station={station}"] if station else [])]
    options += [f"--set={name}={value}" for name, value in fixed.items()]
    return [
        sys.executable,
        "-P",
        "-m",
        "labd",
        "run",
        "--simulate",
        "--unattended",
        "--json",
        *options,
        "--",
        str(experiment),
    ]


def environment() -> dict[str, str]:
    """Without what belongs to the real bench: its trace of the wires, and its line to systemd."""
    return {name: value for name, value in os.environ.items() if name not in ("LABD_TRACE", "NOTIFY_SOCKET")}


def summary_in(stdout: bytes, stderr: bytes) -> dict[str, Any]:
    """Raises what the command ended with, if it made no run."""
    try:
        document: dict[str, Any] = json.loads(stdout)
    except ValueError:
        raise LabdError(f"the simulation failed: {stderr.decode(errors='replace')[-1000:]}") from None
    if "error" in document:
        raise InputError(document["error"]["message"])
    return document
