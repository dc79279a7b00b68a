"""The table of a session's states."""

from labd.bench.session_states import TRANSITIONS, Change, State


def test_every_state_can_be_left_and_ended_and_nothing_follows_the_end():
    assert TRANSITIONS.keys() == set(State)
    assert all(row[Change.END] is State.OVER and Change.LEAVE in row for row in TRANSITIONS.values())
    assert set(TRANSITIONS[State.OVER].values()) == {State.OVER}


def test_the_only_way_back_to_work_is_through_the_check_of_its_vessels():
    ways = [(state, change) for state, row in TRANSITIONS.items() for change in row if row[change] is State.ACTIVE]
    assert ways == [(State.RECOVERING, Change.RECOVERED)]
