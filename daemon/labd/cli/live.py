"""Progress on a terminal: what has happened scrolls up, and the bench as it is now stays below."""

import asyncio
import logging
from contextlib import suppress

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.text import Text

from labd.core import events
from labd.core.text import figure, local_time, printable, span
from labd.service.service import Service
from labd.service.status import BenchStatus
from labd.store.rows import Run

REFRESH = 0.25  # s
IN_THE_SUMMARY = (events.Submitted, events.Verdict, events.RunEnded)  # so `labd run` need not print them twice


class Progress:
    """Prints events. With `--simulate` (`virtual`) it shows elapsed time, and omits actions, which fly by."""

    def __init__(self, *, virtual: bool, daemon: bool = False) -> None:
        self._virtual, self._daemon = virtual, daemon
        self._unshown = (events.SwitchedOn, *([events.Action] if virtual else []), *(() if daemon else IN_THE_SUMMARY))
        self._console = Console(stderr=True, markup=False, highlight=False, emoji=False)
        self._began: float | None = None
        self._doing: dict[str, str] = {}  # the open actions, by id

    def notice(self, event: events.Event) -> None:
        self._began = event.at if self._began is None else self._began
        if isinstance(event, events.Action):
            if event.status == "open":
                arguments = (f"{key} {value}" for key, value in event.arguments.items() if isinstance(value, str))
                self._doing[event.id] = f"{event.action}: {', '.join(arguments)}"
                return
            self._doing.pop(event.id, None)
        repeats_the_last = isinstance(event, events.Hold) and event.key.startswith(events.UNCERTAIN)
        if event.spec.level < logging.INFO or isinstance(event, self._unshown) or repeats_the_last:
            return
        remedy, level = event.advice, event.spec.level
        style = "bold red" if level >= logging.ERROR else "yellow" if level > logging.INFO or event.needs_person else ""
        if isinstance(event, events.Asked) and event.question.kind != "proposal":
            how = "`labd approve` or `labd reject`" if event.question.kind == "approval" else "`labd answer`"
            remedy = f"Reply with {how} in another terminal."
        minutes, seconds = divmod(round(event.at - self._began), 60)
        when = f"{minutes // 60}:{minutes % 60:02d}:{seconds:02d}" if self._virtual else local_time(event.at)[-8:]
        run = printable(f"{event.run}  ") if self._daemon and event.run else ""
        advice = printable(f"\n{'':11}{remedy}") if remedy else ""
        self._print(Text.assemble((f"{when:>9}  ", "dim"), run, (printable(event.message), style), advice))

    def say(self, text: str) -> None:
        self._print(Text(printable(text)))

    def _print(self, text: Text) -> None:
        with suppress(OSError):  # the terminal has been closed
            self._console.print(text)

    async def follow(self, service: Service, run: Run) -> None:
        """Redraw the run's status and readings until this task is cancelled."""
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
