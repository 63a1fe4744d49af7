"""Running on a Dask scheduler, or in batch jobs."""
