"""Commands that steer a run or answer its questions. They all need a running labd."""

import re
from pathlib import Path
from typing import Annotated, Any

import typer

from labd.cli.common import Reply, StateOption
from labd.core.errors import InputError
from labd.core.text import figure, unknown
from labd.service.control.client import Client, actor, segment
from labd.store.folder import STATE

Run = Annotated[str | None, typer.Argument(metavar="RUN", help="Its id or name, if several are under way.")]
Which = Annotated[str | None, typer.Argument(metavar="RUN", help="Its run, id or sample, if several are open.")]

_NUMBER = re.compile(r"[-+]?[.,]?\d")


def steer(verb: str, run: str | None, state: Path, **body: object) -> Any:
    return Client(state, actor()).post(f"runs/{segment(run or 'current')}/{verb}", body)


def pause(run: Run = None, state: StateOption = STATE) -> Reply:
    """Stop a run's doses and freeze its clocks. Heat and stirring stay as they are."""
    found = steer("pause", run, state)
    return Reply(found, f"Paused {found['run']}. `labd resume` lets it go on.")


def resume(run: Run = None, state: StateOption = STATE) -> Reply:
    """Let a paused run go on, or one that is held until a person has looked."""
    found = steer("resume", run, state)
    still = f" It is still held: {found['reason']}" if found["status"] == "held" else ""
    return Reply(found, f"Resumed {found['run']}.{still}")


def abort(run: Run = None, state: StateOption = STATE) -> Reply:
    """End a run in the safe state, without its cleanup, or take it out of the queue."""
    found = steer("abort", run, state)
    return Reply(found, f"{found['run']} has ended: {found['reason']}")


def tell(words: Annotated[list[str], typer.Argument(metavar="[RUN] TEXT")], state: StateOption = STATE) -> Reply:
    """Give a run's agent a note, which it keeps: labd tell "the new batch of catalyst is weaker"."""
    if len(words) > 2:
        raise InputError('put the note in quotes: labd tell "the new batch of catalyst is weaker"')
    found = steer("tell", words[0] if len(words) == 2 else None, state, text=words[-1])
    unread = "" if found["decider"] == "model" else " No model decides in that run, so it only goes on the record."
    return Reply(found, f"Noted for {found['run']}.{unread}")


def approve(run: Which = None, state: StateOption = STATE) -> Reply:
    """Allow what a run has asked for: exactly that, once."""
    question = Client(state, actor()).post("questions/approve", {"question": run})
    return Reply(question, f"Approved: {question['message']}")


def reject(run: Which = None, state: StateOption = STATE) -> Reply:
    """Say no to an approval, or to any other question."""
    question = Client(state, actor()).post("questions/reject", {"question": run})
    return Reply(question, f"Rejected: {question['message']}")


def answer(
    words: Annotated[list[str] | None, typer.Argument(metavar="RUN, VALUE or NAME=VALUE")] = None,
    state: StateOption = STATE,
) -> Reply:
    """Confirm what a run has asked, or give the value it wants: labd answer 1.52 g. Put -- before a negative one."""
    client, words = Client(state, actor()), list(words or ())
    waiting = [each for each in client.get("questions") if each["kind"] not in ("approval", "proposal")]
    names = [name for each in waiting for name in (each["id"], each["run"], each["subject"]) if name]
    # A sample that already has its result is not among the open questions, but may be named to correct that result.
    named = len(words) > 1 and "=" not in words[0] and "=" in words[1]
    which = words.pop(0) if words and (named or words[0] in names) else None
    meant = [each for each in waiting if which in (None, each["id"], each["run"], each["subject"])]
    body: dict[str, Any] = {"question": which}
    if named or (len(meant) != 1 and words and "=" in words[0]):
        body["values"] = assignments(words)
    elif len(meant) == 1:  # else the daemon says what is wrong
        # By its id, so that the answer cannot land on a question that has come since.
        body = {"question": meant[0]["id"], "values": _values(words, meant[0]["wants"], names)}
    question = client.post("questions/answer", body)
    units = question["wants"]
    said = {name: v if isinstance(v, str) else f"{figure(v)} {units[name]}" for name, v in question["answer"].items()}
    given = (f"{name} = {text}".strip() for name, text in said.items())
    return Reply(question, f"{question['message']} — {', '.join(given) or 'confirmed'}")


def _values(words: list[str], wants: dict[str, str], names: list[str]) -> dict[str, str]:
    if not words or (len(words) == 1 and words[0].lower() in ("yes", "y", "ok", "done")):
        return {}
    if "=" in words[0]:
        return assignments(words)
    if words[0].lower() in ("no", "n"):
        raise InputError("to say no, use `labd reject`")
    if not _NUMBER.match(words[0]):
        raise InputError(unknown("question", words[0], names))
    if len(wants) != 1:
        asked = " ".join(f"{name}=…" for name in wants)
        confirm = "this question needs only a confirmation: run `labd answer` with no value"
        raise InputError(f"name each value: {asked}" if wants else confirm)
    return dict.fromkeys(wants, " ".join(words))


def assignments(words: list[str]) -> dict[str, str]:
    """NAME=VALUE pairs. A unit needs no quotes: `volume=0.5 mL rate=2 mL/min`."""
    found: dict[str, str] = {}
    for word in words:
        if match := re.fullmatch(r"([\w.]+)=(.*)", word, re.DOTALL):
            if match[1] in found:
                raise InputError(f"{match[1]} is given twice")
            found[match[1]] = match[2]
        elif found:
            found[next(reversed(found))] += f" {word}"
        else:
            raise InputError(f"expected NAME=VALUE, and not {word!r}; `labd act` lists each action's names")
    return found


def ack(state: StateOption = STATE) -> Reply:
    """Say that you have seen the alerts so far. No further contact is alerted. Trips and holds stay."""
    return Reply(Client(state, actor()).post("acknowledge"), "Acknowledged. Trips and holds stay as they are.")
