"""A stop may look at the disk, but never wait for it."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

from labd.core.errors import StoreError

T = TypeVar("T")
D = TypeVar("D")
PATIENCE = 1.0  # s


def within(seconds: float, work: Callable[[], T], otherwise: D) -> T | D:
    """The result of `work`, or `otherwise` if that takes longer or the disk fails. It then goes on by itself."""
    result: Future[T] = Future()

    def run() -> None:
        try:
            result.set_result(work())
        except BaseException as error:
            result.set_exception(error)

    threading.Thread(target=run, name="disk", daemon=True).start()
    try:
        return result.result(seconds)
    except (OSError, StoreError):  # TimeoutError is one
        return otherwise
