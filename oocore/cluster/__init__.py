"""The one way to reach a Dask cluster, and what oocore keeps on its scheduler and workers."""
