"""Progress on a terminal: what has happened scrolls up, and the bench as it is now stays below."""

import asyncio
from contextlib import suppress

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.text import Text

from labd.cli.common import local_time, printable
from labd.core.text import figure, span
from labd.service.service import Service
from labd.service.status import BenchStatus
from labd.store.rows import Event, Run

REFRESH = 0.25  # s
UNSHOWN = {"status", "released", "switched_on"}
IN_THE_SUMMARY = {"submitted", "verdict", "run_ended"}  # which follows a run in the foreground
STYLES = dict.fromkeys(("trip", "unconfirmed", "uncertain", "disk_failing"), "bold red") | dict.fromkeys(
    ("hold", "question", "refused", "link_lost", "low_stock", "disturbed", "fallback", "alarm"), "yellow"
)
HOW_TO_REPLY = {"approval": "`labd approve` or `labd reject`"}


class Progress:
    """In `virtual` time it gives the time since the start, and leaves out the actions, which fly by."""

    def __init__(self, *, virtual: bool, daemon: bool = False) -> None:
        self._virtual, self._daemon = virtual, daemon
        self._unshown = UNSHOWN | ({"action"} if virtual else set()) | (set() if daemon else IN_THE_SUMMARY)
        self._console = Console(stderr=True, markup=False, highlight=False, emoji=False)
        self._began: float | None = None
        self._said = ""  # the hold that follows an uncertain dose has the same words
        self._doing: dict[str, str] = {}  # the open actions, by id

    def notice(self, event: Event) -> None:
        self._began = event.at if self._began is None else self._began
        if event.kind == "action" and event.data["status"] == "open":
            arguments = (f"{key} {value}" for key, value in event.data["arguments"].items() if isinstance(value, str))
            self._doing[event.data["id"]] = f"{event.data['action']}: {', '.join(arguments)}"
            return
        if event.kind == "action":
            self._doing.pop(event.data["id"], None)
        if event.kind in self._unshown or (event.kind == "hold" and event.message == self._said):
            return
        self._said = event.message
        remedy = event.data.get("remedy", "")
        if event.kind == "question":
            how = HOW_TO_REPLY.get(event.data["question"]["kind"], "`labd answer`")
            remedy = f"Reply with {how} in another terminal."
        minutes, seconds = divmod(round(event.at - self._began), 60)
        when = f"{minutes // 60}:{minutes % 60:02d}:{seconds:02d}" if self._virtual else local_time(event.at)[-8:]
        self._print(
            Text.assemble(
                (f"{when:>9}  ", "dim"),
                printable(f"{event.run}  ") if self._daemon and event.run else "",
                (printable(event.message), STYLES.get(event.kind, "")),
                printable(f"\n{'':11}{remedy}") if remedy else "",
            )
        )

    def say(self, text: str) -> None:
        self._print(Text(printable(text)))

    def _print(self, text: Text) -> None:
        with suppress(OSError):  # the terminal has been closed
            self._console.print(text)

    async def follow(self, service: Service, run: Run) -> None:
        """Until cancelled."""
        with Live(console=self._console, auto_refresh=False, transient=True, redirect_stdout=False) as live:
            while True:
                live.update(self._now(await service.status(), run), refresh=True)
                await asyncio.sleep(REFRESH)

    def _now(self, status: BenchStatus, run: Run) -> RenderableType:
        readings = [
            f"{name}.{key} {channel.reason if channel.value is None else f'{figure(channel.value)} {channel.unit}'}"
            for name, instrument in status.instruments.items()
            for key, channel in instrument.channels.items()
        ]
        doing = run.reason or next(reversed(self._doing.values()), "")
        elapsed = f"{span(status.at - (run.started or status.at))}{', simulated' if status.simulated else ''}"
        head = Text.assemble((f"{run.id} {run.status}", "bold"), f" ({elapsed})  ", printable(doing), no_wrap=True)
        return Group("", head, Text(printable("   ".join(readings)), "dim"))
