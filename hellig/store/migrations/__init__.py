"""Conversions of stores that earlier releases wrote. They import no app."""
