"""The Zarr layouts of corpora and models: reading them, writing them, and making them visible."""
