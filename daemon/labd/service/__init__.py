"""The process: HTTP API, MCP, metrics, alerts, web page, systemd."""
