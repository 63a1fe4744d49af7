"""Measures: what is recorded of each estimate, and how it is finished into result variables."""
