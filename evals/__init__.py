"""Measures the plans of a real model."""
