"""Arithmetic on runs of consecutive array elements."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Array = NDArray[Any]


def codes(column: pa.ChunkedArray) -> Array:
    """Numbers a column's distinct values from 0, in order of first appearance."""
    return column.combine_chunks().dictionary_encode().indices.to_numpy()


def to_offsets(lengths: Array) -> Array:
    """[2, 3] gives [0, 2, 5]."""
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def expand(starts: Array, stops: Array) -> Array:
    """Joins `range(start, stop)` for every pair."""
    lengths = stops - starts
    offsets = to_offsets(lengths)
    return np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], lengths)


def begins_run(*columns: Array) -> Array:
    """Marks the first element, and each that differs from the one before it in any column."""
    begins = np.ones(len(columns[0]), dtype=bool)
    begins[1:] = np.any([column[1:] != column[:-1] for column in columns], axis=0)
    return begins


def run_start(begins: Array) -> Array:
    """For each element, the index at which its run begins."""
    return np.maximum.accumulate(np.where(begins, np.arange(len(begins)), 0))
