"""The lab file's `alerts:` section."""

import re
from collections.abc import Collection
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from labd.config.document import Section
from labd.core.errors import InputError
from labd.core.quantity import Seconds
from labd.core.secrets import scrub, secret

_VARIABLE = re.compile(r"\$(?:([A-Za-z_]\w*)|\{([A-Za-z_]\w*)\})", re.ASCII)
_URL = re.compile(r"(base_url\W{1,20})?\b([A-Za-z][A-Za-z0-9+-]{0,30})://[^\s,\]}'\"]+")
_FREE_TEXT = re.compile(r"(?<!\S)#.*|base_url\W{1,20}\S+")
_PORTS = ("socket", "rfc2217", "tcp", "loop")
_CONCEALED = "$HIDDEN"  # a placeholder that leaves the text a valid lab file


def variable(address: str) -> str | None:
    """The NAME of an address that is written as `$NAME`."""
    found = _VARIABLE.fullmatch(address)
    return found and (found[1] or found[2])


def _address(text: str) -> str:
    if not (variable(text := text.strip()) or _URL.match(text)):
        raise InputError("expected a URL, or $NAME for the environment variable that holds one")
    return text


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value or []


Address = Annotated[str, AfterValidator(_address)]


class AlertsConfig(Section):
    """Where alerts go. No error message quotes an address, as most contain a token."""

    to: Annotated[tuple[Address, ...], BeforeValidator(_listed)] = Field((), max_length=10, repr=False)
    escalate: Seconds = 600
    heartbeat: Address | None = Field(None, repr=False)
    simulated: bool = False  # whether a simulated bench sends them too
    contacts: Annotated[tuple[str, ...], BeforeValidator(_listed)] = ()  # names and numbers for the door sign

    @model_validator(mode="before")
    @classmethod
    def _no_stray_url(cls, data: Any) -> Any:
        if isinstance(data, dict) and "://" in f"{list(data)} {data.get('escalate')}":
            raise InputError('a URL belongs under `to` or `heartbeat`, in quotes: to: ["ntfy://…"]')
        return data or {}

    @property
    def addresses(self) -> list[str]:
        return [*self.to, *filter(None, [self.heartbeat])]

    @property
    def variables(self) -> list[str]:
        return list(dict.fromkeys(filter(None, map(variable, self.addresses))))

    def unset(self) -> list[str]:
        """A warning for each environment variable that is not set."""
        return [
            f"${name} is not set here; set it, or labd will not start on a real bench"
            for name in self.variables
            if not secret(name)
        ]

    def conceal(self, text: str, ports: Collection[str] = ()) -> str:
        """The lab file's text with alert addresses hidden, for the record. A URL in a comment may be a secret too.

        `labd stop` reads this text, so none of the `ports`, and no name, is changed even if it looks like a secret.
        """
        for address in sorted(self.addresses, key=len, reverse=True):
            if not variable(address) and not any(address in port for port in ports):
                text = text.replace(address, _CONCEALED)

        def shown(url: re.Match[str]) -> str:
            return url[0] if url[1] or url[2].lower() in _PORTS or any(url[0] in port for port in ports) else _CONCEALED

        return _FREE_TEXT.sub(lambda found: scrub(found[0]), _URL.sub(shown, text))
