"""Lays charts out in pixels. The templates draw them as SVG."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from a2dcdr.data_tools.ragged import Array

_LEFT, _RIGHT, _TOP = 58, 14, 10
_BOTTOM = 42


@dataclass(frozen=True)
class Axis:
    title: str
    ticks: Array  # round values; the first and last are the axis' ends
    start: float
    stop: float

    def pixels(self, values: Array) -> Array:
        return np.interp(values, self.ticks[[0, -1]], [self.start, self.stop]).round(1)

    @property
    def marks(self) -> list[tuple[float, str]]:
        labels = (f"{round(tick, 12) + 0:g}" for tick in self.ticks)
        return list(zip(self.pixels(self.ticks).tolist(), labels, strict=True))


@dataclass(frozen=True)
class Chart:
    title: str
    kind: Literal["lines", "reliability", "scatter"]
    size: tuple[int, int]
    x: Axis
    y: Axis
    series: dict[str, list[list[float]]]  # each one's points


def chart(
    title: str,
    kind: Literal["lines", "reliability", "scatter"],
    series: Mapping[str, ArrayLike],
    axes: tuple[str, str],
    size: tuple[int, int] = (340, 240),
) -> Chart | None:
    """Takes each series' (x, y) points. Leaves out those that are undefined; None if all are."""
    arrays = {name: np.array(points, float).reshape(-1, 2) for name, points in series.items()}
    arrays = {name: points[np.isfinite(points).all(axis=1)] for name, points in arrays.items()}
    arrays = {name: points for name, points in arrays.items() if len(points)}
    if not arrays:
        return None
    xs, ys = np.concatenate(list(arrays.values())).T
    if kind == "reliability":  # The same scale on both axes makes the diagonal the ideal.
        xs = ys = np.concatenate([[0], xs, ys])
    x = Axis(axes[0], _ticks(xs, least_step=int(kind == "lines")), _LEFT, size[0] - _RIGHT)
    y = Axis(axes[1], _ticks(ys), size[1] - _BOTTOM, _TOP)
    placed = {
        name: np.column_stack([x.pixels(points[:, 0]), y.pixels(points[:, 1])]).tolist()
        for name, points in arrays.items()
    }
    return Chart(title, kind, size, x, y, placed)


def _ticks(values: Array, least_step: float = 0) -> Array:
    low, high = float(values.min()), float(values.max())
    rough = max((high - low) / 7, max(abs(low), abs(high)) / 10_000) or 1
    unit = 10 ** math.floor(math.log10(rough))
    step = max(least_step, next(unit * size for size in (1, 2, 5, 10) if unit * size >= rough))
    first = math.floor(low / step)
    return np.arange(first, max(math.ceil(high / step), first + 1) + 1) * step
