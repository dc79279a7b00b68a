"""What must not leave the machine."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from labd.core.secrets import scrub

_STAND_IN = re.compile(r"REDACTED_\d+")
_STRUCTURE = ("role", "type", "name", "id", "tool_call_id")  # their values are the protocol's words, not the lab's


class Redactor:
    """Each text that matches gets a stand-in of its own, so the model can still tell two apart and choose one."""

    def __init__(self, patterns: Sequence[str]) -> None:
        self._patterns = [re.compile(pattern) for pattern in patterns]
        self._stand_ins: dict[str, str] = {}
        self._originals: dict[str, str] = {}

    def hide(self, text: str) -> str:
        text = scrub(text)
        parts, end = [], 0
        # All patterns see the original, so that none matches inside another's stand-in.
        spans = (match.span() for pattern in self._patterns for match in pattern.finditer(text) if match[0])
        for start, stop in sorted(spans, key=lambda span: (span[0], -span[1])):
            if stop > end:
                hidden = text[max(start, end) : stop]
                stand_in = self._stand_ins.setdefault(hidden, f"REDACTED_{len(self._stand_ins) + 1}")
                self._originals[stand_in] = hidden
                parts += [text[end:start], stand_in]
                end = stop
        return "".join(parts) + text[end:]

    def outgoing(self, request: dict[str, Any]) -> Any:
        """Schemas come from the lab's files, which hold no key, so only a pattern can find anything in them."""
        if self._patterns:
            return _walk(request, self.hide, keys=False)
        return request | {"messages": _walk(request["messages"], scrub, keys=False)}

    def incoming(self, reply: Any) -> Any:
        """With the real words back in."""
        restore = partial(_STAND_IN.sub, lambda match: self._originals.get(match[0], match[0]))
        return _walk(reply, restore, keys=None) if self._originals else reply


def _walk(data: Any, change: Callable[[str], str], *, keys: bool | None) -> Any:
    """`keys` says whether this level's keys are the lab's words; None, that all are."""
    if isinstance(data, str):
        return change(data)
    if isinstance(data, list):
        return [_walk(each, change, keys=keys) for each in data]
    if not isinstance(data, dict):
        return data
    if keys is not False:
        return {change(key): _walk(each, change, keys=keys and False) for key, each in data.items()}
    return {
        key: each if key in _STRUCTURE else _walk(each, change, keys=key == "properties") for key, each in data.items()
    }
