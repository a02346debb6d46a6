"""Files of records, streamed through a model: JSON, CSV and Parquet."""
