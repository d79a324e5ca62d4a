"""Applies events to threads and runs, many in one transaction."""
