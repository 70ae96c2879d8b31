"""Moving rows into partitions by key, so that each partition can be grouped in cache."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fitby_kernels.cpu import strings
from fitby_kernels.cpu.grouping import scatter
from fitby_kernels.cpu.grouping.buckets import Task, stretch
from fitby_kernels.cpu.tuning import Tuning
from fitby_kernels.host import Host
from fitby_kernels.protocol import Floats, Ints, Text
from fitby_kernels.survey import Survey

# A partition this many times the usual size holds a heavy key, and is shared between threads.
OVERSIZE = 4


def _layout(sizes: Sequence[Ints]) -> tuple[Ints, Ints]:
    """From each piece's size in each partition: the partitions' edges, and where those start."""
    table = np.array(sizes)
    edges = np.append(0, table.sum(axis=0).cumsum())
    return edges, edges[:-1] + table.cumsum(axis=0) - table


class Partitioning:
    """Moves columns so that rows with one key lie in one partition, still in their order."""

    def __init__(self, keys: Sequence[Ints], survey: Survey, host: Host, tuning: Tuning) -> None:
        self._host, self._tuning = host, tuning
        bits = min((survey.rows // tuning.bucket_rows).bit_length(), scatter.MOST_PARTITION_BITS)
        span = survey.highest - survey.lowest
        shift = max(span.bit_length() - bits, 0)

        def assign(piece: Ints) -> tuple[NDArray[np.uint16], Ints]:
            homes, sizes = host.empty(len(piece), np.uint16), np.zeros(1 << bits, np.int64)
            if survey.is_dense and tuning.direct_slots_per_row:
                scatter.assign_by_range(piece, survey.lowest, survey.highest, shift, homes, sizes)
            else:
                scatter.assign_by_hash(piece, bits, homes, sizes)
            return homes, sizes

        self._homes, sizes = zip(*host.map(assign, keys), strict=True)
        self._edges, self._starts = _layout(sizes)

    def move(self, column: Sequence[NDArray[Any]]) -> NDArray[Any]:
        """One partitioned array from the pieces of a column of 8-byte values, or of states."""
        out = self._host.empty((int(self._edges[-1]), *column[0].shape[1:]), column[0].dtype)

        def move_piece(piece: int) -> None:
            values, homes, cursors = column[piece], self._homes[piece], self._starts[piece].copy()
            if out.ndim == 2:
                scatter.scatter_states(values, homes, cursors, out)
            else:
                scatter.scatter(values.view(np.int64), homes, cursors, out.view(np.int64))

        self._host.map(move_piece, range(len(column)))
        return out

    def move_rows(self, pieces: Sequence[Sequence[Floats]]) -> Floats:
        """Two to five columns of each piece, as one partitioned matrix."""
        out = self._host.empty((int(self._edges[-1]), len(pieces[0])))

        def move_piece(piece: int) -> None:
            columns: Any = [*pieces[piece], None, None, None][:5]
            scatter.scatter_rows(*columns, self._homes[piece], self._starts[piece].copy(), out)  # type: ignore[call-arg]

        self._host.map(move_piece, range(len(pieces)))
        return out

    def move_text(self, pieces: Sequence[Text]) -> Text:
        def count(piece: int) -> Ints:
            sizes = np.zeros(len(self._edges) - 1, np.int64)
            strings.count_bytes(pieces[piece].offsets, self._homes[piece], sizes)
            return sizes

        def move_piece(piece: int) -> None:
            own, cursors = pieces[piece], (self._starts[piece].copy(), starts[piece].copy())
            strings.scatter_strings(
                own.offsets, own.data, self._homes[piece], *cursors, offsets, data
            )

        edges, starts = _layout(self._host.map(count, range(len(pieces))))
        offsets = self._host.empty(int(self._edges[-1]) + 1, np.int64)
        data = self._host.empty(int(edges[-1]), np.uint8)
        offsets[-1] = len(data)
        self._host.map(move_piece, range(len(pieces)))
        return Text(offsets, data)

    def move_back(self, values: Ints) -> list[Ints]:
        """The inverse of `move`."""

        def gather_piece(piece: int) -> Ints:
            out = self._host.empty(len(self._homes[piece]), np.int64)
            scatter.gather(values, self._homes[piece], self._starts[piece].copy(), out)
            return out

        return self._host.map(gather_piece, range(len(self._homes)))

    def tasks(self, *, split_heavy: bool) -> list[Task]:
        """The partitions as buckets of piece 0, the moved array."""
        edges = sorted(set(self._edges.tolist()))
        rows = edges[-1]
        usual = max(rows // (len(self._edges) - 1), self._tuning.bucket_rows)
        task_rows = min(
            self._tuning.task_rows, max(rows // (4 * self._host.threads), self._tuning.bucket_rows)
        )
        tasks: list[Task] = []
        pending = [0]  # the edges of the partitions that no task has taken yet

        def close() -> None:
            if len(pending) > 1:
                own_edges = np.array(pending) - pending[0]
                tasks.append(Task(0, slice(pending[0], pending[-1]), own_edges, shares_keys=False))

        for edge in edges[1:]:
            if split_heavy and edge - pending[-1] > OVERSIZE * usual:
                close()
                for start in range(pending[-1], edge, task_rows):
                    tasks.append(stretch(0, start, min(start + task_rows, edge), usual, True))
                pending = [edge]
                continue
            pending.append(edge)
            if edge - pending[0] >= task_rows:
                close()
                pending = [edge]
        close()
        return tasks
