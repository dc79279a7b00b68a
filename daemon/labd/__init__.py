"""labd runs wet-lab experiments unattended. From Python, start with `connect` or `simulate`."""

TYPE_CHECKING = False  # even `typing` takes time to import, and every command comes through here
if TYPE_CHECKING:
    from labd.client import InputError, Lab, LabdError, NoAnswer, NoDaemon, Refused, Run, connect, simulate

__all__ = ["InputError", "Lab", "LabdError", "NoAnswer", "NoDaemon", "Refused", "Run", "connect", "simulate"]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'labd' has no attribute {name!r}")
    from labd import client

    return getattr(client, name)


def __dir__() -> list[str]:
    return __all__
