"""Running a study: a Dask graph of replication chunks, on this machine or on a cluster."""
