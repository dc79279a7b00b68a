"""The HTTP server: the API under /api/v1, MCP, the page, /metrics and /healthz."""
