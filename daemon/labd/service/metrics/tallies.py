"""Counters and histograms, updated from events."""

from functools import partial

from prometheus_client import CollectorRegistry, Counter, Histogram

from labd.config.limits import UNITS
from labd.core import events
from labd.core.status import DECIDERS
from labd.service.service import Service

# A counter has to be scraped at zero for `increase` to see its first event.
TRIP_CAUSES = ("interlock", "heater", "swapped", "stop", "internal", "departed")
LIMITS = (*UNITS, "setpoint", "range", "capacity", "stock")
RULES = (*LIMITS, "argument", "busy", "disk", "held", "owner", "uncertain", "unconfirmed")
ACTION_ENDINGS, RUN_ENDINGS = ("done", "refused", "failed", "stopped", "replaced"), ("completed", "failed", "aborted")
EXCHANGE_BUCKETS = (0.005, 0.02, 0.05, 0.1, 0.25, 0.5, 1, 2.5)  # s
MODEL_BUCKETS = (0.5, 1, 2.5, 5, 10, 20, 40, 80, 160)  # s


class Tallies:
    def __init__(self, service: Service, registry: CollectorRegistry) -> None:
        def counter(name: str, text: str, label: str, *values: str) -> Counter:
            made = Counter(name, text, [label], registry=registry)
            for value in values:
                made.labels(value)
            return made

        self._tripped = False
        self._trips = counter("labd_trips_total", "Trips.", "cause", *TRIP_CAUSES)
        self._holds = counter("labd_holds_total", "Holds and pauses.", "lifted_by", "person", "condition")
        self._refusals = counter("labd_refusals_total", "Actions that the gate refused.", "rule", *RULES)
        self._actions = counter("labd_actions_total", "Actions that have ended.", "status", *ACTION_ENDINGS)
        self._trials = counter("labd_trials_total", "Trials that have ended.", "status", "done", "failed")
        self._runs = counter("labd_ended_runs_total", "Runs that have ended.", "status", *RUN_ENDINGS)
        self._steps = counter("labd_steps_total", "Steps of all runs.", "decider", *DECIDERS)
        self._tokens = counter("labd_model_tokens_total", "Tokens used.", "direction", "input", "output")
        self._alerts = counter("labd_alerts_total", "Alerts sent, and contacts lost.", "outcome", "sent", "failed")
        self._fallbacks = Counter("labd_fallbacks_total", "Steps that the model failed to decide.", registry=registry)
        histogram = partial(Histogram, registry=registry)
        self._model = histogram("labd_model_duration_seconds", "Time for one call of the model.", buckets=MODEL_BUCKETS)
        text = "Time from a request to its answer."
        exchanges = histogram("labd_exchange_duration_seconds", text, ["port"], buckets=EXCHANGE_BUCKETS)
        for port, line in service.bench.lines.items():
            observe = exchanges.labels(port).observe
            line.on_exchange = lambda seconds, error, observe=observe: None if error else observe(seconds)  # type: ignore[misc]

    def notice(self, event: events.Event) -> None:
        match event:
            case events.Trip() if not self._tripped:  # it is put on the record of every run
                self._tripped = True
                self._trips.labels(event.cause).inc()
            case events.Cleared():
                self._tripped = False
            case events.Hold():
                self._holds.labels("person" if event.by_person else "condition").inc()
            case events.Refused():
                self._refusals.labels(event.rule).inc()
            case events.Action() if event.status != "open":
                self._actions.labels(event.status).inc()
            case events.Trial(status="done" | "failed"):
                self._trials.labels(event.status).inc()
            case events.RunEnded():
                self._runs.labels(event.status).inc()
            case events.Fallback():
                self._fallbacks.inc()
            case events.Alerted():
                self._alerts.labels("sent").inc()
            case events.AlertFailed():
                self._alerts.labels("failed").inc()
            case events.Step():
                self._steps.labels(event.decider).inc()
                self._tokens.labels("input").inc(event.input_tokens)
                self._tokens.labels("output").inc(event.output_tokens)
                for seconds in event.model_seconds:
                    self._model.observe(seconds)
