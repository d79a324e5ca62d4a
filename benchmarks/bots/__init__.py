"""Hellig's side: each module here is run as a process of its own."""
