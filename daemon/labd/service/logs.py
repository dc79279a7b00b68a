"""The log: JSON lines on standard error."""

import sys

import structlog

from labd.store.rows import Event


def configure(*, quiet: bool = False) -> None:
    """With `quiet`, as under a live display, only errors are written."""
    structlog.configure(
        processors=[
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper("iso"),
            structlog.processors.format_exc_info,
            structlog.processors.JSONRenderer(),
        ],
        wrapper_class=structlog.make_filtering_bound_logger("error" if quiet else "info"),
        logger_factory=lambda *_: structlog.PrintLogger(sys.stderr),
    )


def log_event(event: Event) -> None:
    """A listener that writes the bench's events to the log."""
    structlog.get_logger().info(event.kind, message=event.message, run=event.run, actor=event.actor)
