"""The lifecycle, and the operations that a `Bot`, HTTP and the CLI call."""
