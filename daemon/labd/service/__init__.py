"""The process: queue, HTTP API, MCP, metrics, alerts, web page, systemd."""
