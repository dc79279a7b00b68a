"""Driver errors: a bad request, a failed link or a faulty instrument. `code` is each one's stable name."""


class DriverError(Exception):
    code = "driver_error"


class BadRequest(DriverError, ValueError):
    """The request cannot be encoded or is out of the instrument's range. Nothing was started."""

    code = "bad_request"


class LinkError(DriverError):
    """No usable answer came. If the request was a write, its outcome is unknown."""

    code = "link_error"


class PortError(LinkError):
    """The port cannot be opened, or has gone away."""

    code = "port_error"


class NoReply(LinkError):
    code = "no_reply"


class BadReply(LinkError):
    """Bytes came, but not the answer to this request."""

    code = "bad_reply"
    request = b""
    received = b""


class InstrumentError(DriverError):
    """The instrument answered, and refused, reported a fault, or did not take a value."""

    code = "instrument_error"
