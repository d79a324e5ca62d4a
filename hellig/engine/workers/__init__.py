"""The I/O outside transactions: sends, tools, look-ups, timers and backfill."""
