"""SQL over the log: typed views on Parquet files that are derived from it."""
