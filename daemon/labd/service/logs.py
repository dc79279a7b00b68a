"""The log: JSON lines on standard error. Secrets are scrubbed from labd's lines and its libraries' alike."""

import json
import logging
import os
import sys
import time
from typing import Any

import structlog
from structlog.stdlib import ProcessorFormatter, add_logger_name
from structlog.typing import EventDict, Processor

from labd.core.events import KINDS, Action, Event
from labd.core.secrets import scrub

BURST, WINDOW = 20, 3600.0  # at most so many lines of one kind in so many seconds


class _Throttle(logging.Filter):
    """Rate-limits repeated lines, such as a loose cable causes for weeks. The record still has every event."""

    def __init__(self) -> None:
        super().__init__()
        self._counts: dict[tuple[object, object], int] = {}
        self._since = time.monotonic()

    def filter(self, record: logging.LogRecord) -> bool:
        line = record.msg if isinstance(record.msg, dict) else {"event": record.name, "instrument": record.lineno}
        if not KINDS.get(str(line["event"]), Event).spec.throttled:
            return True
        if time.monotonic() - self._since > WINDOW:
            self._counts, self._since = {}, time.monotonic()
        key = (line["event"], line.get("instrument"))
        self._counts[key] = count = self._counts.get(key, 0) + 1
        if count == BURST:
            record.throttled = "no more of these are logged this hour"
        return count <= BURST


class _StandardError(logging.StreamHandler):  # type: ignore[type-arg]
    """Looks the stream up for each line, because a live display replaces it."""

    def emit(self, record: logging.LogRecord) -> None:
        self.stream = sys.stderr
        super().emit(record)

    def handleError(self, record: logging.LogRecord) -> None:
        """The default would print the line unscrubbed, to a stream that has probably just failed."""


def _scrubbed(value: Any) -> Any:
    if isinstance(value, dict):
        return {scrub(str(key)): _scrubbed(each) for key, each in value.items() if each is not None}
    if isinstance(value, list | tuple):
        return [_scrubbed(each) for each in value]
    return value if isinstance(value, int | float) else scrub(str(value))


def _render(logger: object, method: str, line: EventDict) -> str:
    """Scrubbing comes first: JSON's escapes would keep a secret from being recognised."""
    first = {key: line.get(key) for key in ("timestamp", "level", "event")}
    return json.dumps(_scrubbed(first | dict(line)))


def configure(*, quiet: bool = False) -> None:
    """With `quiet`, as under a live display, only errors are written. LABD_LOG names another level."""
    asked = logging.getLevelNamesMapping().get(os.environ.get("LABD_LOG", "").upper())
    level = asked or (logging.ERROR if quiet else logging.INFO)
    handler = _StandardError()
    handler.setLevel(level)
    processors: list[Processor] = [
        structlog.stdlib.ExtraAdder(["throttled"]),
        ProcessorFormatter.remove_processors_meta,
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper("iso"),
        structlog.processors.format_exc_info,
        _render,
    ]
    handler.setFormatter(ProcessorFormatter(processors=processors, foreign_pre_chain=[add_logger_name]))
    if level > logging.DEBUG:
        handler.addFilter(_Throttle())
    # Below `warning`, libraries log every request, with its URL and sometimes its headers.
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("labd").setLevel(level)
    logging.captureWarnings(True)
    structlog.configure(
        processors=[structlog.contextvars.merge_contextvars, ProcessorFormatter.wrap_for_formatter],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *_: logging.getLogger("labd"),
    )


def log_event(event: Event) -> None:
    """A listener that writes the bench's events to the log. An action has one line, when it has ended."""
    data, level = event.data, event.spec.level
    if isinstance(event, Action):
        data |= {"kind": data["action"], "action": data.pop("id")}
        level = logging.DEBUG if event.status == "open" else level
    if question := data.get("question"):
        data["question"] = question["id"]
    own = {"message": event.message, "run": event.run, "actor": event.actor}
    structlog.get_logger().bind(**data | own).log(level, event.kind)
