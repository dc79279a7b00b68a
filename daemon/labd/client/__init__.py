"""The Python client. It blocks and has no event loop of its own, so it also works inside a notebook's."""

from labd.client.lab import Lab, connect
from labd.client.run import Run
from labd.client.simulating import simulate
from labd.core.errors import InputError, LabdError, Refused
from labd.service.control.client import NoAnswer, NoDaemon

__all__ = ["InputError", "Lab", "LabdError", "NoAnswer", "NoDaemon", "Refused", "Run", "connect", "simulate"]
