"""Sending one request: its body, its retries, and fallbacks when part of it is refused."""
