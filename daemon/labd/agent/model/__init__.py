"""Talking to an LLM server: requests, replies, retries and redaction."""
