"""A run's progress on a terminal: what has happened scrolls up, and the bench as it is now stays below."""

import asyncio

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.text import Text

from labd.cli.common import printable
from labd.core.text import figure, span
from labd.service.service import Service
from labd.service.status import BenchStatus
from labd.store.rows import Event, Run

REFRESH = 0.25  # s
UNSHOWN = {"action", "status", "released", "submitted", "run_ended"}
STYLES = dict.fromkeys(("trip", "unconfirmed", "uncertain", "disk_failing"), "bold red") | dict.fromkeys(
    ("hold", "question", "refused", "link_lost", "low_stock", "disturbed", "fallback", "alarm"), "yellow"
)
HOW_TO_REPLY = {"approval": "`labd approve` or `labd reject`"}


class Progress:
    def __init__(self) -> None:
        self._console = Console(stderr=True, markup=False, highlight=False, emoji=False)
        self._began: float | None = None
        self._doing: dict[str, str] = {}  # the open actions, by id

    def notice(self, event: Event) -> None:
        self._began = event.at if self._began is None else self._began
        if event.kind == "action" and event.data["status"] == "open":
            values = (value for value in event.data["arguments"].values() if isinstance(value, str))
            self._doing[event.data["id"]] = f"{event.data['action']} {', '.join(values)}"
        elif event.kind == "action":
            self._doing.pop(event.data["id"], None)
        if event.kind in UNSHOWN:
            return
        remedy = event.data.get("remedy", "")
        if event.kind == "question":
            how = HOW_TO_REPLY.get(event.data["question"]["kind"], "`labd answer`")
            remedy = f"Reply with {how} in another terminal."
        minutes, seconds = divmod(round(event.at - self._began), 60)
        self._console.print(
            Text.assemble(
                (f"{minutes // 60:3d}:{minutes % 60:02d}:{seconds:02d}  ", "dim"),
                (printable(event.message), STYLES.get(event.kind, "")),
                printable(f"\n{'':11}{remedy}") if remedy else "",
            )
        )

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
