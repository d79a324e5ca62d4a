"""Runs: their journal, their variables, and the drivers that advance them."""
