"""Thin classes: parameters, docstrings and wiring."""
