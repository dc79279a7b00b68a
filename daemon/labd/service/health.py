"""Whether the supervisor is watching the bench. systemd's watchdog and the heartbeat are fed only while it is."""

from labd.bench.runtime.beat import STALL
from labd.service.service import Service


def supervisor_lag(service: Service) -> float:
    """Seconds by which the supervisor is overdue. It does not call into the bench's loop, which may be hung."""
    bench = service.bench
    return max(bench.now() - bench.supervisor.last_beat - bench.beat.period, 0.0)


def healthy(service: Service) -> bool:
    """A tripped bench is healthy: it is safe, and still watched."""
    return service.ready.is_set() and supervisor_lag(service) <= STALL
