"""Models: how X, beta and y are drawn."""
