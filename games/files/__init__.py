"""Readers of CSV, TSV, .xlsx, LIBSVM, .npz and Parquet files."""

from games.files.reader import read_dataset, read_features

__all__ = ["read_dataset", "read_features"]
