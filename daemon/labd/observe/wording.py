"""The line of text. Every finding offers a clause with a rank, and the best that fit are put in reading order."""

import math
from collections.abc import Iterator
from enum import IntEnum
from itertools import groupby

from labd.core.observation import Event, EventKind, Observation
from labd.core.text import counted, figures, plain, span, tokens
from labd.observe.course import MAJOR, is_ongoing
from labd.observe.notes import Notes
from labd.observe.phrasing import Scale
from labd.observe.series import FEW

MAX_TOKENS = 60


def duration(seconds: float) -> str:
    """Few digits save tokens, but an event is still placed to the second at first, and to a tenth of an hour later."""
    return span(seconds, 2 if abs(seconds) < 36000 else 3, minutes_from=300)


class Rank(IntEnum):
    HEADLINE = 0
    ALARM = 1  # the channel cannot be trusted now
    STATE = 2  # what it is doing at the end
    MAJOR = 3
    MINOR = 4
    ASIDE = 5


# Its rank and its text, and perhaps a fuller text that is used if there is room.
Clause = tuple[Rank, str] | tuple[Rank, str, str]
_CUT = "and more"


def describe(seen: Observation, notes: Notes) -> str:
    clauses = list(_Account(seen, notes).clauses())
    chosen, room = _choose(clauses, MAX_TOKENS)
    if cut := any(clause[0] <= Rank.MAJOR and index not in chosen for index, clause in enumerate(clauses)):
        chosen, room = _choose(clauses, MAX_TOKENS - _cost(_CUT))
    for index, text in chosen.items():
        if (more := _cost(fuller := str(clauses[index][-1])) - _cost(text)) <= room:
            chosen[index], room = fuller, room - more
    return ", ".join([chosen[index] for index in sorted(chosen)] + [_CUT] * cut)


def _choose(clauses: list[Clause], room: int) -> tuple[dict[int, str], int]:
    chosen: dict[int, str] = {}
    for index in sorted(range(len(clauses)), key=lambda index: clauses[index][0]):
        if (cost := _cost(clauses[index][1])) <= room or not chosen:
            chosen[index], room = clauses[index][1], room - cost
    return chosen, room


def _cost(text: str) -> int:
    return tokens(" " + text, at_most=True) + 1


def response_text(seen: Observation, scale: Scale) -> str:
    """Of the largest response."""
    response = max(seen.responses, key=lambda response: abs(response.size))
    text = f"{'rose' if response.size > 0 else 'fell'} {scale.size(response.size)} after {plain(response.label, 30)}"
    return text + ("" if response.recovered is None else f", recovered in {duration(response.recovered)}")


class _Account:
    def __init__(self, seen: Observation, notes: Notes) -> None:
        self.seen, self.notes = seen, notes
        self.noise = seen.noise or 0.0
        self.extent = notes.high - notes.low
        # Digits down to the noise, but no more than three or four of the whole move.
        noisy = self.noise > 2e-6 * self.extent and seen.count - seen.invalid > 2
        self.scale = Scale(notes.unit, max(self.noise, self.extent / 300) if noisy and self.extent else 0.0)
        self.events: dict[EventKind, list[Event]] = {}
        for event in seen.events:
            if notes.late and (event.kind, event.at) == ("step", notes.late.at):
                continue  # it has its own clause
            self.events.setdefault(event.kind, []).append(event)
        self.swing = next((e for e in self.of("oscillation") if is_ongoing(e, notes.span)), None)
        self.steps = [event for event in self.of("step") if abs(event.size or 0) > MAJOR * self.extent]
        if len(self.steps) == 1 and seen.responses:
            self.steps = []  # the response tells it
        back = len(self.steps) == 1 and abs((self.steps[0].level or 0) - (seen.start or 0)) < self.extent / 8
        if back and any(_is_flank(self.steps[0], turn, notes.span) for turn in notes.turns):
            self.steps = []
        self.stairs = [] if self.swing else _stairs(self.of("step"), self.extent)
        self.steps = [step for step in self.steps if not any(step is each for each in self.stairs)]
        # A few levels with nothing between them, as a setpoint has, are best told one by one.
        self.staircase = not notes.moved and not self.swing and 0 < len(self.steps) == len(self.of("step")) <= 3

    def of(self, kind: EventKind) -> list[Event]:
        return self.events.get(kind, [])

    def clauses(self) -> Iterator[Clause]:
        seen = self.seen
        if seen.start is None or seen.end is None:
            code = next((event.level for event in self.of("dropout") if event.level is not None), None)
            reads = "" if code is None else f" (reads {figures(code, 6)})"
            yield Rank.HEADLINE, f"no usable data: {seen.count} of {seen.count} readings invalid{reads}"
            return
        yield Rank.HEADLINE, self.headline(seen.start, self.notes.late.before if self.notes.late else seen.end)
        yield from self.responses()
        if self.stairs:
            yield from self.climb()
        if not self.staircase:
            yield from self.shape()
        yield from self.state()
        yield from self.latest()
        yield from self.setpoint()
        yield from self.faults()
        yield from self.spikes()
        yield from self.gaps()

    def headline(self, start: float, end: float) -> str:
        seen, notes, scale = self.seen, self.notes, self.scale
        valid, value = seen.count - seen.invalid, seen.value or 0.0
        if valid == 1:
            return f"one reading: {scale.level(end)}"
        level = abs(end - start) < max(3 * self.noise, self.extent / 10)
        if (notes.late and level) or ((notes.late or notes.changed) and not notes.moved and not self.of("step")):
            return f"around {scale.level(value if notes.changed else end)}"
        if not self.extent:
            return f"constant at {scale.level(end)}"
        if valid < 5:
            return f"{valid} readings: first {scale.number(start)}, last {scale.level(end)}"
        if (self.swing or notes.driven) and not notes.moved:
            return f"mean {scale.level(value)}"
        if self.staircase:
            levels = ", ".join(f"{scale.number(step.level or 0)} at {duration(step.at)}" for step in self.steps)
            return f"stepped from {scale.level(start)} to {levels}"
        if not notes.moved and not self.of("step"):
            if valid < FEW and seen.settled is None and notes.last is None:
                spread = f"sd {figures(notes.scatter, 2)}, last {scale.number(end)}"
                return f"{valid} readings: mean {scale.level(value)} ({spread})"
            if notes.turns:
                return f"mostly at {scale.level(end)}"
            if notes.scatter < 2 * self.noise:
                return f"steady at {scale.level(value)} (sd {figures(notes.scatter, 2)})"
            between = f"{scale.number(notes.low)} and {scale.level(notes.high)}"
            return f"wandering between {between}, now {scale.number(end)}"
        if level and (notes.turns or not self.of("drift")):
            if abs(end - start) < 2 * self.noise:
                return f"began and ended at {scale.level(end)}"
            return f"began at {scale.number(start)} and ended at {scale.level(end)}"
        verb = "rose" if end > start else "fell"
        return f"{verb} from {scale.number(start)} to {scale.level(end)}"

    def responses(self) -> Iterator[Clause]:
        if self.notes.driven:
            height, count, label = self.notes.driven
            by = "" if self.notes.moved else f" by {self.scale.size(height)}"
            yield Rank.STATE, f"moving{by} in time with {count} {plain(label, 30)}"
        if self.seen.responses:
            yield Rank.STATE, response_text(self.seen, self.scale)

    def shape(self) -> Iterator[Clause]:
        """What happened between the start and the end, where no other clause tells it."""
        notes, steps = self.notes, self.steps
        rank = Rank.MAJOR if self.seen.offset is None else Rank.MINOR  # with a setpoint, they were ordered
        if 0 < len(steps) <= 2:
            yield rank, ("step " if len(steps) == 1 else "steps ") + " and ".join(map(self.sized, steps))
        elif steps:
            largest = max(steps, key=lambda event: abs(event.size or 0))
            yield rank, f"{len(steps)} steps (largest {self.sized(largest)})"
        elif notes.flat_until and not self.swing and not self.stairs and not self.seen.responses:
            yield Rank.MINOR, f"flat until {duration(notes.flat_until)}"
        yield from self.turns()

    def climb(self) -> Iterator[Clause]:
        stairs, scale = self.stairs, self.scale
        sizes = [abs(each.size or 0) for each in stairs]
        verb, back = ("climbed", "fell") if (stairs[0].size or 0) > 0 else ("went down", "rose")
        each = f" of {scale.size(sum(sizes) / len(sizes))}" if max(sizes) < 1.5 * min(sizes) else ""
        yield Rank.STATE, f"{verb} in {len(stairs)} steps{each} to {scale.number(stairs[-1].level or 0)}"
        if self.steps and self.steps[0].at > stairs[-1].at and len(self.steps) == 1:
            (step,), self.steps = self.steps, []
            yield Rank.MAJOR, f"then {back} back to {scale.number(step.level or 0)} at {duration(step.at)}"

    def turns(self) -> Iterator[Clause]:
        top = (self.stairs[-1].level or 0) if self.stairs else math.inf
        turns = [each for each in self.notes.turns if abs((each.level or 0) - top) > self.extent / 8]
        if len(turns) <= 2 * len(self.seen.responses):
            return
        places = [f"{self.scale.number(each.level or 0)} at {duration(each.at)}" for each in turns]
        levels, kinds = [each.level or 0 for each in turns], {each.kind for each in turns}
        if len(turns) <= 2:
            for turn, place in zip(turns, places, strict=True):
                yield Rank.MAJOR, f"{'peak' if turn.kind == 'peak' else 'low'} {place}"
        elif len(kinds) == 1:
            word, pick = ("highest", max) if (kind := kinds.pop()) == "peak" else ("lowest", min)
            brief = f"{len(turns)} {kind}s ({word} {places[levels.index(pick(levels))]})"
            yield Rank.STATE, brief, f"{kind}s to {', '.join(places)}" if len(turns) <= 4 else brief
        else:
            yield Rank.STATE, "irregular", f"irregular ({len(turns)} peaks and dips)"
            ends = self.seen.start or 0, self.seen.end or 0
            beyond = {max(levels): max(levels) - max(ends), min(levels): min(ends) - min(levels)}
            for index in sorted(levels.index(level) for level, by in beyond.items() if by > self.extent / 8):
                yield Rank.MAJOR, f"{'peak' if levels[index] == max(levels) else 'low'} {places[index]}"

    def latest(self) -> Iterator[Clause]:
        if late := self.notes.late:
            verb, length = "rose" if late.after > late.before else "fell", duration(self.notes.span - late.at)
            text = f"then {verb} to {self.scale.number(late.after)} in the last {length}"
            moving = abs(late.last - late.after) > max(abs(late.after - late.before) / 4, 2 * self.noise)
            yield Rank.ALARM, text + (f" (now {self.scale.number(late.last)})" if moving else "")

    def state(self) -> Iterator[Clause]:
        seen, scale = self.seen, self.scale
        for swing in [self.swing] if self.swing else self.of("oscillation")[-1:]:
            size = f"±{scale.size(swing.amplitude or 0)} with period {duration(swing.period or 0)}"
            if self.swing:
                since = (
                    f" since {duration(swing.at)}" if swing.at > max(self.notes.span / 10, swing.period or 0) else ""
                )
                yield Rank.STATE, f"oscillating {size}{since}"
            else:
                rank = Rank.MINOR if self.of("overshoot") else Rank.MAJOR
                yield rank, f"oscillated {size} until {duration(swing.at + (swing.duration or 0))}"
        if seen.rate is not None:
            rate = scale.rate(seen.rate, self.notes.span)
            verb = "rising" if seen.rate > 0 else "falling"
            yield Rank.STATE, f"{'mean' if self.swing else 'now' if self.notes.changed else 'still'} {verb} {rate}"
        elif self.notes.changed:
            yield Rank.STATE, "now levelling off"
        elif seen.settled is False and not (self.swing or self.notes.driven):
            yield Rank.STATE, "not settled"
        elif seen.settled and self.of("settled") and all(r.recovered is None for r in seen.responses):
            yield Rank.STATE, f"settled after {duration(self.of('settled')[-1].at)}"
        elif seen.settled and self.steps:
            yield Rank.MINOR, "then steady"
        if overshoots := self.of("overshoot"):
            yield Rank.MAJOR, f"overshoot {scale.size(overshoots[-1].size or 0)} at {duration(overshoots[-1].at)}"
        elif self.notes.clean and seen.settled and not self.notes.turns:
            yield Rank.ASIDE, "no overshoot"

    def setpoint(self) -> Iterator[Clause]:
        offset = self.seen.offset
        if offset is None:
            return
        if abs(offset) <= max(2 * self.noise, self.extent / 300):
            yield Rank.MINOR, "centred on setpoint" if self.swing else "on setpoint"
        else:
            yield Rank.STATE, f"{self.scale.size(offset)} {'above' if offset > 0 else 'below'} setpoint"

    def faults(self) -> Iterator[Clause]:
        seen, notes = self.seen, self.notes
        if stuck := self.of("stuck"):
            if seen.settled is None and stuck[-1].at + (stuck[-1].duration or 0) >= 0.999 * notes.span:
                yield Rank.ALARM, f"sensor stuck since {duration(stuck[-1].at)}"
            else:
                longest = max(stuck, key=lambda event: event.duration or 0)
                often = f"{len(stuck)} times, longest " if len(stuck) > 1 else "for "
                yield Rank.MAJOR, f"sensor stuck {often}{duration(longest.duration or 0)} at {duration(longest.at)}"
        if dropouts := self.of("dropout"):
            if notes.lost:
                yield Rank.ALARM, f"no valid reading since {duration(dropouts[-1].at)}"
            if not notes.lost or len(dropouts) > 1:
                levels = {event.level for event in dropouts}
                code = levels.pop() if len(levels) == 1 else None
                text = counted(notes.counts["dropout"], "dropout") + ("" if code is None else f" to {figures(code, 6)}")
                rank = Rank.STATE if seen.invalid > seen.count / 100 else Rank.MAJOR
                longer = seen.invalid > notes.counts["dropout"]
                yield rank, text + (f" ({seen.invalid} readings left out)" if longer else "")

    def spikes(self) -> Iterator[Clause]:
        notes, spikes = self.notes, self.of("spike")
        if notes.last is not None:
            yield Rank.STATE, f"last reading jumped to {self.scale.number(notes.last)}"
        if notes.first is not None and len(spikes) == 1:
            yield Rank.MAJOR, f"first reading was {self.scale.number(notes.first)}"
        elif len(spikes) > (notes.last is not None):
            largest = max(spikes, key=lambda event: abs(event.size or 0))
            size = abs(largest.size or 0)
            large = sum(abs(event.size or 0) > size / 2 for event in spikes)
            text = self.counted("spike", self.sized(largest))
            if 1 < large < len(spikes) / 2:
                text = text.replace("(largest", f"({large} large, up to")
            if size > self.extent / 50:  # against a large move, a smaller one is not worth the reader's time
                yield Rank.MAJOR if size > MAJOR * self.extent else Rank.MINOR, text

    def gaps(self) -> Iterator[Clause]:
        if gaps := self.of("gap"):
            longest = max(gaps, key=lambda event: abs(event.duration or 0))
            length = longest.duration or 0
            where = f"{duration(abs(length))} at {duration(longest.at)}"
            if length < 0:
                yield Rank.STATE, f"clock went back {where}"
            else:
                rank = Rank.MAJOR if length > self.notes.span / 20 else Rank.ASIDE
                yield rank, self.counted("gap", f"of {where}" if len(gaps) == 1 else where)

    def sized(self, event: Event) -> str:
        return f"{self.scale.change(event.size or 0)} at {duration(event.at)}"

    def counted(self, kind: EventKind, largest: str) -> str:
        count = self.notes.counts[kind]
        return f"{kind} {largest}" if count == 1 else f"{count} {kind}s (largest {largest})"


def _is_flank(step: Event, turn: Event, span: float) -> bool:
    """Whether the step is only the way down from a narrow peak, or up from a dip."""
    return 0 <= step.at - turn.at < span / 50 and ((step.size or 0) < 0) == (turn.kind == "peak")


def _stairs(steps: list[Event], extent: float) -> list[Event]:
    """The longest run of four or more steps in one direction, if it climbs as they add up, unlike a sawtooth."""
    run = max((list(same) for _, same in groupby(steps, lambda each: (each.size or 0) > 0)), key=len, default=[])
    if len(run) < 4:
        return []
    climbed, stepped = (run[-1].level or 0) - (run[0].level or 0), sum(each.size or 0 for each in run[1:])
    return run if 0.7 < climbed / stepped < 1.4 and abs(climbed) > extent / 4 else []
