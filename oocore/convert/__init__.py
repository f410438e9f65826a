"""The Dask graphs that write corpora."""
