"""Runs conversations durably: routing, runs, outbox, timers and access."""
