"""Rows that are too many for a request: Parquet files, streamed or held by Dask workers."""
