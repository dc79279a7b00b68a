"""The lab file's alert addresses (Apprise URLs: webhooks, e-mail, push), and sending to them. Every call blocks."""

import re
from dataclasses import dataclass
from typing import Literal
from urllib.parse import unquote

from labd.config.alerts import variable
from labd.config.lab import Lab
from labd.core.errors import InputError
from labd.core.secrets import register, scrub, secret

TIMEOUT = 30.0  # s for one message; Apprise itself gives up on a server that is silent for 4 s
# A library may quote a URL in another form than it was given in, so whatever looks like a token in it is hidden too.
_TOKEN = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[^.]{8,}|[^.]{20,}")

Severity = Literal["info", "success", "warning", "failure"]


@dataclass(frozen=True)
class Message:
    title: str
    body: str
    severity: Severity


class Contact:
    """One entry of `to`, which may hold several URLs. `name` is safe to show."""

    def __init__(self, number: int, address: str, urls: str) -> None:
        import apprise  # its plug-ins take a second to load

        self._apprise = apprise.Apprise(asset=apprise.AppriseAsset(app_id="labd", app_desc="labd"))
        if not self._apprise.add(urls):
            raise InputError(
                f"{address if variable(address) else 'this'} is not a URL that Apprise can send to; "
                "Apprise's manual gives the form for each service"
            )
        self.name = f"contact {number}" + (f" ({address})" if variable(address) else "")

    def send(self, message: Message) -> str | None:
        """Returns None if the message was delivered, or else the reason."""
        sent = self._apprise.notify(message.body, message.title, message.severity, body_format="text", timeout=TIMEOUT)
        return None if sent else scrub(" ".join(each.message for each in sent.logs()))[:300] or "no answer"


def _resolve(address: str, public: str) -> str:
    """The URL that an address stands for. It and its tokens become secrets, except words that `public` has too."""
    url = secret(name) if (name := variable(address)) else register(address)
    if not url:
        raise InputError(f"{address} is not set; set that environment variable, or take it out of the lab file")
    for part in re.split(r"[\s/:@?&=,#]+", url):
        if _TOKEN.fullmatch(part) and part not in public:
            register(part)
            register(unquote(part))
    return url


def load_contacts(lab: Lab) -> tuple[list[Contact], str | None]:
    """The contacts in their order, and the heartbeat's URL. Raises FileError with all that is wrong."""
    contacts, heartbeat, public = [], None, lab.public_text
    for index, address in enumerate(lab.alerts.to):
        with lab.document.at("alerts", "to", index):
            contacts.append(Contact(index + 1, address, _resolve(address, public)))
    if lab.alerts.heartbeat:
        with lab.document.at("alerts", "heartbeat"):
            heartbeat = _resolve(lab.alerts.heartbeat, public)
            if not heartbeat.lower().startswith(("http://", "https://")):
                raise InputError("must begin with http:// or https://")
    lab.document.raise_problems()
    return contacts, heartbeat
