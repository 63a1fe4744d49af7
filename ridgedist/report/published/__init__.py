"""Comparing results with a published table. A folder named `compare` would hide the function of that name."""
