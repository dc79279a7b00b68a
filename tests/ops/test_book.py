"""Merging and escalation, with the clock in the test's hand."""

from labd.core.events import Event
from labd.service.alerts.book import GIVE_UP, MAX_ALERTS, QUIET, Book


def note(book, cause, now, *, urgent=False, run="r1"):
    book.note(cause, Event(cause, run=run, at=now), now, needs_person=urgent)


def tell(book, contact, now):
    """What the contact is told now: each cause, and how many times it stands for."""
    due = book.due(contact, now)
    told = [(alert.cause, alert.untold(contact)) for alert in due]
    for alert in due:
        alert.told[contact] = (now, alert.count)
    book.tidy(now)
    return told


def test_repeats_are_counted_and_none_is_lost():
    book, told = Book(600), []
    for now in range(0, 4 * 3600, 10):
        if now < 3600:
            note(book, "flap", now)
        told += tell(book, 0, now)
    assert len(told) == 1 + 3600 / QUIET
    assert sum(times for _, times in told) == 360
    assert not book.alerts


def test_one_cause_does_not_silence_another():
    book = Book(600)
    note(book, "a", 0)
    tell(book, 0, 0)
    note(book, "a", 1)
    note(book, "b", 1)
    assert tell(book, 0, 1) == [("b", 1)]


def test_a_trip_on_the_record_of_two_runs_is_one():
    book = Book(600)
    note(book, "trip", 0, run="r1")
    note(book, "trip", 0, run="r2")
    assert tell(book, 0, 0) == [("trip", 1)]


def test_each_contact_waits_its_turn_and_news_goes_no_further():
    book = Book(600)
    note(book, "trip", 0, urgent=True)
    note(book, "news", 0)
    heard = {
        (contact, now): told
        for now in range(0, 4000, 100)
        for contact in range(3)
        if (told := tell(book, contact, now))
    }
    assert heard == {(0, 0): [("trip", 1), ("news", 1)], (1, 600): [("trip", 1)], (2, 1200): [("trip", 1)]}


def test_acknowledging_covers_only_what_came_before():
    book = Book(600)
    note(book, "old", 0, urgent=True)
    book.acknowledge()
    note(book, "new", 10, urgent=True)
    assert tell(book, 1, 700) == [("new", 1)]


def test_a_lost_first_contact_does_not_send_old_news_to_the_second():
    book = Book(600)
    note(book, "old", 0)
    tell(book, 0, 0)
    note(book, "new", 5)
    book.unreachable.add(0)
    assert tell(book, 1, 5) == [("new", 1)]


def test_with_nobody_reachable_it_stays_bounded_and_keeps_what_needs_a_person():
    book = Book(600)
    note(book, "trip", 0, urgent=True)
    for number in range(2 * MAX_ALERTS):
        note(book, f"news/{number}", number)
    assert len(book.alerts) == MAX_ALERTS
    book.tidy(2 * MAX_ALERTS + GIVE_UP)
    assert list(book.alerts) == ["trip"]
