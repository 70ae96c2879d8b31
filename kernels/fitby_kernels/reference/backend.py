"""The reference's implementation of the back-end protocol."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from fitby_kernels import line
from fitby_kernels import state as s
from fitby_kernels.protocol import (
    MEASURES,
    NOT_ROBUST,
    Arrangement,
    Estimator,
    Floats,
    Groups,
    Ints,
    Numbering,
    Reduction,
    Rows,
    Text,
    Values,
    Window,
    all_five,
)
from fitby_kernels.reference import second_pass
from fitby_kernels.reference.pooling import one_state_per_row, pool
from fitby_kernels.reference.rolling import window_states
from fitby_kernels.reference.statistics import statistics
from fitby_kernels.reference.student import critical_value, p_value


class ReferenceBackend:
    name: ClassVar[str] = "reference"

    def encode(self, pieces: Sequence[NDArray[Any]]) -> tuple[list[Ints], NDArray[Any]]:
        distinct, codes = np.unique(np.concatenate(pieces), return_inverse=True)
        return np.split(codes, np.cumsum([len(piece) for piece in pieces])[:-1]), distinct

    def encode_text(self, pieces: Sequence[Text]) -> tuple[list[Ints], Text]:
        strings = [[p.data[a:b].tobytes() for a, b in pairwise(p.offsets)] for p in pieces]
        codes, distinct = self.encode([np.array(piece, object) for piece in strings])
        offsets = np.cumsum([0, *map(len, distinct)])
        return codes, Text(offsets, np.frombuffer(b"".join(distinct), np.uint8))

    def number_text(self, pieces: Sequence[Text]) -> Numbering | None:
        return None

    def bounds(self, piece: Ints) -> tuple[int, int]:
        return int(piece.min()), int(piece.max())

    def pack(self, major: Ints, minor: Ints, base: int, shift: int) -> Ints:
        return major * base + minor - shift

    def accumulate(self, pairs: Sequence[Sequence[Rows]]) -> Reduction:
        merged = [self._merge([one_state_per_row(p) for p in pieces]) for pieces in pairs]
        return Reduction(merged, "sorted", "always")

    def fold_series(self, columns: list[Floats]) -> Floats:
        matrices = np.broadcast_arrays(*columns)
        x, y, x_low, y_low, weights = all_five([each.ravel() for each in matrices], None)
        keys = np.indices(matrices[0].shape)[0].ravel()
        rows = Rows(keys, Values(x, x_low), Values(y, y_low), weights)  # type: ignore[arg-type]
        return self.accumulate([[rows]]).pairs[0][0].states

    def merge(self, pairs: Sequence[Sequence[Groups]]) -> list[list[Groups]]:
        return [self._merge(pieces) for pieces in pairs]

    def _merge(self, pieces: Sequence[Groups]) -> list[Groups]:
        keys = np.concatenate([piece.keys for piece in pieces])
        states = np.concatenate([piece.states for piece in pieces])
        order = np.lexsort((-states[:, s.WEIGHT], keys))  # a group starts with its heaviest state
        distinct, starts, sizes = np.unique(keys[order], return_index=True, return_counts=True)
        with np.errstate(all="ignore"):
            return [Groups(distinct, pool(states[order].T, starts, sizes))]

    def finish(
        self, states: Floats, robust: Floats, estimator: Estimator, names: Sequence[str],
        level: float,
    ) -> Floats:  # fmt: skip
        with np.errstate(all="ignore"):
            found = statistics(states.T, robust.T, estimator)
            for name in {name.partition("_")[0] for name in names} & {"slope", "intercept"}:
                if f"{name}_p" in names:
                    found[f"{name}_p"] = p_value(found[f"{name}_t"], found["df"])
                if f"{name}_low" in names or f"{name}_high" in names:
                    margin = critical_value(level, found["df"]) * found[f"{name}_se"]
                    found[f"{name}_low"] = found[name] - margin
                    found[f"{name}_high"] = found[name] + margin
        return np.array([found[name] for name in names], np.float64)

    def lines(
        self, parts: Sequence[tuple[Floats, Floats]], estimator: Estimator, level: float
    ) -> Floats:
        with np.errstate(all="ignore"):
            drawn = [second_pass.lines(a.T, b.T, estimator, level) for a, b in parts]
        return np.concatenate([*drawn, np.full((1, line.WIDTH), np.nan)])

    def locate(self, known: Ints, pieces: Sequence[Ints]) -> list[Ints]:
        order = np.argsort(known)
        nearest = [order[np.searchsorted(known[order][:-1], keys)] for keys in pieces]
        return [
            np.where(known[n] == k, n, len(known)) for n, k in zip(nearest, pieces, strict=True)
        ]

    def measure(
        self, lines: Floats, rows: Rows, estimator: Estimator, names: Sequence[str]
    ) -> Floats:
        with np.errstate(all="ignore"):
            found = second_pass.measures(lines[rows.keys].T, rows, estimator)
        return np.array([found[name] for name in names])

    def sandwich(self, scores: Sequence[Groups], groups: int) -> Floats:
        out = np.full((groups, line.ROBUST_WIDTH), np.nan)
        with np.errstate(all="ignore"):
            for each in scores:
                out[each.keys] = second_pass.sandwich(each.states.T)
        return out

    def move(
        self, values: NDArray[Any], arranged: Arrangement, *, back: bool = False
    ) -> NDArray[Any]:
        assert arranged.places is not None
        return values[arranged.places if back else arranged.places.argsort()]

    def arrange(self, keys: Ints, order: Ints) -> Arrangement:
        distinct, sizes = np.unique(keys, return_counts=True)
        return Arrangement(
            distinct, np.append(0, sizes.cumsum()), np.lexsort((order, keys)).argsort()
        )

    def roll(
        self, rows: Rows, edges: Ints, window: Window, estimator: Estimator, names: Sequence[str],
        level: float,
    ) -> Floats:  # fmt: skip
        with np.errstate(all="ignore"):
            states = np.concatenate(list(window_states(rows, edges, window, estimator)))
        measures = [name for name in names if name in MEASURES]
        statistics = self.finish(
            states, NOT_ROBUST, estimator, names[: len(names) - len(measures)], level
        )
        lines, own = self.lines([(states, NOT_ROBUST)], estimator, 0.0), np.arange(len(states))
        measured = self.measure(lines, Rows(own, rows.x, rows.y), estimator, measures)
        return np.array([*statistics, *measured])

    def window_sums(self, values: Floats, edges: Ints, lags: int) -> Floats:
        rows, sizes = np.arange(len(values)), np.diff(edges)
        start, stop = np.repeat(edges[:-1], sizes), np.repeat(edges[1:], sizes)
        ending, starting = np.zeros((2, len(values)))
        for lag in range(min(lags + 1, sizes.max())):
            ending += np.where(rows - lag >= start, np.roll(values, lag), 0.0)
            starting += np.where(rows + lag < stop, np.roll(values, -lag), 0.0)
        return np.array([ending, np.where(stop - rows <= lags, starting, np.nan)])
