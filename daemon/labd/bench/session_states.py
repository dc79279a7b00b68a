"""Every state that a session can be in, and every way from one to another."""

from enum import Enum


class State(Enum):
    ACTIVE = "active"  # its outputs are as it wants them. Only now do doses and clocks run
    AWAY = "away"  # no labd supervises it: it was read from the store, or labd is shutting down
    PARKED = "parked"  # its instruments are in the safe state, and its setpoints are kept for later
    RESTORING = "restoring"  # its setpoints are being set again, so some outputs may be on
    RECOVERING = "recovering"  # its setpoints are confirmed, and its vessels are on their way back
    OVER = "over"


class Change(Enum):
    LEAVE = "leave"
    ADOPT = "adopt"
    PARK = "park"
    RESTORE = "restore"
    RESTORED = "restored"
    RECOVERED = "recovered"
    END = "end"


_SUPERVISED = {Change.LEAVE: State.AWAY, Change.PARK: State.PARKED, Change.END: State.OVER}

TRANSITIONS: dict[State, dict[Change, State]] = {
    State.ACTIVE: _SUPERVISED | {Change.RESTORED: State.RECOVERING},  # after one instrument has lost its setpoints
    State.AWAY: {Change.ADOPT: State.PARKED, Change.LEAVE: State.AWAY, Change.END: State.OVER},
    State.PARKED: _SUPERVISED | {Change.RESTORE: State.RESTORING},
    State.RESTORING: _SUPERVISED | {Change.RESTORE: State.RESTORING, Change.RESTORED: State.RECOVERING},
    State.RECOVERING: _SUPERVISED | {Change.RESTORED: State.RECOVERING, Change.RECOVERED: State.ACTIVE},
    State.OVER: dict.fromkeys(Change, State.OVER),  # whatever was still under way changes nothing
}
