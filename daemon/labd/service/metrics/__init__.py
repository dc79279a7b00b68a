"""PLACEHOLDER"""

from labd.service.service import Service


class Metrics:
    def __init__(self, service: Service) -> None:
        pass

    async def render(self) -> bytes:
        """Prometheus's text format, version 0.0.4."""
        return b""
