"""How asking a model can come to nothing."""


class NoReply(Exception):
    """The server did not answer. If the trouble is `passing`, it is worth asking again."""

    def __init__(self, message: str, *, passing: bool = True, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.passing, self.retry_after = passing, retry_after


class Unavailable(Exception):
    """Asking again has not helped either. Its text says what happened, for a person."""
