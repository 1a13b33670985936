"""A trace as a folder of Parquet files: writing it, opening it, caching it, querying it."""
