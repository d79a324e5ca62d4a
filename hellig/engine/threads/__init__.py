"""Threads: routing, access, questions, and the rules of the outbox."""
