"""Connecting to PostgreSQL. The URL goes to the driver alone, so no other library can log or quote it."""

import importlib.util
import re
from collections.abc import Callable
from typing import Any

from labd.core.errors import InputError
from labd.core.secrets import register, scrub, secret

VARIABLE = "LABD_SHARED_DATABASE"
EXAMPLE = "postgresql://USER:PASSWORD@HOST/DATABASE"

# A cable that is pulled must end in an error, and a bench that dies within a transaction must not keep its locks.
_TIMEOUTS = {"connect_timeout": 5, "keepalives_idle": 10, "keepalives_interval": 5, "tcp_user_timeout": 30_000}
_SESSION = "SET statement_timeout = '30s'; SET idle_in_transaction_session_timeout = '30s'; SET timezone = 'UTC'"


def connector() -> Callable[[], Any]:
    """A function that opens a connection. Raises InputError if the extra or the URL is missing or wrong."""
    if not all(map(importlib.util.find_spec, ("optuna", "psycopg"))):
        raise InputError("needs Optuna and the PostgreSQL driver; install labd with its extra, as `labd[shared]`")
    import psycopg

    settings: dict[str, Any] = _TIMEOUTS | {"application_name": "labd"} | _settings()

    def connect() -> Any:
        connection = psycopg.connect(**settings)
        connection.execute(_SESSION)
        connection.commit()
        return connection

    return connect


def lock_for_setting_up(connection: Any) -> None:
    """Only one bench at a time may create Optuna's tables or a study. The lock ends with the transaction."""
    connection.execute("SELECT pg_advisory_xact_lock(%s)", (0x6C616264,))


def _settings() -> dict[str, Any]:
    import psycopg

    if not (url := secret(VARIABLE)):
        raise InputError(f"set {VARIABLE} to {EXAMPLE} in the environment of the labd that runs it")
    # The driver's own complaints quote the URL. And where a password has a bare @ or /, it takes the rest for the host.
    wrong = InputError(f"{VARIABLE} must look like {EXAMPLE}; in a password, write @ as %40, / as %2F and % as %25")
    try:
        settings = psycopg.conninfo.conninfo_to_dict(re.sub(r"^postgresql\+\w+:", "postgresql:", url))
    except (psycopg.Error, UnicodeError):
        raise wrong from None
    if any("@" in str(value) for key, value in settings.items() if key not in ("user", "password")):
        raise wrong
    register(str(settings.get("password", "")))
    return settings


def cause(error: BaseException) -> str:
    """The first line of the driver's own error, without secrets."""
    while error.__cause__:
        error = error.__cause__
    return scrub(str(error).strip().partition("\n")[0] or type(error).__name__)[:300]
