"""Read a Parquet file a few rows at a time."""

from itertools import chain
from typing import IO

from bench.sheets.layout import Layout, NumberedRows

_ROWS_AT_ONCE = 256


def parquet_layout(file: IO[bytes]) -> Layout:
    """Return the columns of a Parquet file, whose rows are numbered from 1."""
    from pyarrow import parquet

    return Layout(_rows, [name.strip() for name in parquet.ParquetFile(file).schema_arrow.names], 1)


def _rows(file: IO[bytes]) -> NumberedRows:
    """Yield each row with its number."""
    from pyarrow import parquet

    batches = parquet.ParquetFile(file).iter_batches(_ROWS_AT_ONCE)
    rows_of_batches = (zip(*(column.to_pylist() for column in batch), strict=True) for batch in batches)
    return enumerate(chain.from_iterable(rows_of_batches), 1)
