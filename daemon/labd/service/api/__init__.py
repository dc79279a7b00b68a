"""The HTTP server: the API under /api/v1, MCP, the page, /metrics and /healthz."""

from labd.service.api.server import serving

__all__ = ["serving"]
