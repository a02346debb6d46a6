"""Files of records, streamed through a model: JSON lines, CSV and Parquet."""
