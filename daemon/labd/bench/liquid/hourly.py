"""What a pump's `per_hour` limit has to cover, in one pass over the last hour's transfers."""

from collections.abc import Iterable

from labd.store.rows import Transfer

HOUR = 3600.0


def fullest_hour(earlier: Iterable[Transfer], now: float, volume: float, rate: float | None) -> tuple[float, float]:
    """For a dose that starts now, the hour with the most in it: that dose's share, and that of earlier ones.

    Each earlier transfer is taken to have moved all that it can have, as late as it can have.
    """
    length = min(volume / rate * 60, HOUR) if rate else 0.0
    used, turns = 0.0, []  # a turn: seconds from now, and how the mL/s and the mL that leave the hour change then
    for each in earlier:
        if each.ended is None:
            used += each.most
            continue
        gone, flow = each.ended + HOUR - now, (each.rate or 0.0) / 60
        if gone <= 0:
            continue
        if not flow:  # poured at once
            used += each.most
            turns.append((gone, 0.0, each.most))
        else:
            leaving = max(gone - each.most / flow, 0.0)
            used += (gone - leaving) * flow
            turns += (leaving, flow, 0.0), (gone, -flow, 0.0)
    if not rate:
        return volume, used
    # The sum can peak only where the dose ends, or where an earlier one begins to leave the hour.
    best, then, outflow = (0.0, 0.0), 0.0, 0.0
    for ahead, flow, poured in [*sorted(each for each in turns if each[0] < length), (length, 0.0, 0.0)]:
        used -= outflow * (ahead - then)
        if ahead > 0:
            best = max(best, (min(volume, rate * ahead / 60), max(used, 0.0)), key=sum)
        then, outflow, used = ahead, outflow + flow, used - poured
    return best
