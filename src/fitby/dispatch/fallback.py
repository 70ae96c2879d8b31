"""What happens when the GPU runs out of memory."""

from collections.abc import Callable, Sequence
from typing import Any

from fitby.errors import FitbyError
from fitby_kernels.protocol import (
    Backend,
    BackendUnavailableError,
    Estimator,
    Floats,
    Groups,
    Reduction,
    Rows,
    to_host,
)

FELL_BACK = "the GPU ran out of memory, so the CPU took over"


class GuardedGpu:
    """The GPU back end. Once its memory runs out, the CPU carries on, if `cpu` is given."""

    def __init__(self, gpu: Any, cpu: Backend | None) -> None:
        self.gpu, self._cpu = gpu, cpu
        self.fell_back = False
        # With keys on the host, these use no memory of the device.
        self.encode, self.encode_text, self.number_text = (
            gpu.encode,
            gpu.encode_text,
            gpu.number_text,
        )
        self.bounds, self.pack, self.locate = gpu.bounds, gpu.pack, gpu.locate

    @property
    def name(self) -> str:
        return "cpu" if self.fell_back else "gpu"

    def attempt[Result](
        self, on_gpu: Callable[[], Result], on_cpu: Callable[[Backend], Result]
    ) -> Result:
        if not self.fell_back:
            try:
                return on_gpu()
            except BackendUnavailableError as error:
                raise FitbyError(str(error)) from error
            except (MemoryError, RuntimeError) as error:
                if not self.gpu.ran_out_of_memory(error):
                    raise
        if self._cpu is None:
            raise FitbyError("the GPU ran out of memory; free some, or use backend 'auto'")
        self.fell_back = True
        return on_cpu(self._cpu)

    def accumulate(self, pairs: Sequence[Sequence[Rows]]) -> Reduction:
        return self.attempt(lambda: self.gpu.accumulate(pairs), lambda cpu: cpu.accumulate(pairs))

    def fold_series(self, columns: list[Floats]) -> Floats:
        return self.attempt(
            lambda: self.gpu.fold_series(columns),
            lambda cpu: cpu.fold_series(list(map(to_host, columns))),
        )

    def merge(self, pairs: Sequence[Sequence[Groups]]) -> list[list[Groups]]:
        return self.attempt(
            lambda: self.gpu.merge(pairs),
            lambda cpu: cpu.merge([_on_host(pieces) for pieces in pairs]),
        )

    def finish(
        self, states: Floats, robust: Floats, estimator: Estimator, names: Sequence[str],
        level: float,
    ) -> Floats:  # fmt: skip
        return self.attempt(
            lambda: self.gpu.finish(states, robust, estimator, names, level),
            lambda cpu: cpu.finish(to_host(states), to_host(robust), estimator, names, level),
        )

    def lines(
        self, parts: Sequence[tuple[Floats, Floats]], estimator: Estimator, level: float
    ) -> Floats:
        return self.attempt(
            lambda: self.gpu.lines(parts, estimator, level),
            lambda cpu: cpu.lines([(to_host(a), to_host(b)) for a, b in parts], estimator, level),
        )

    def measure(
        self, lines: Floats, rows: Rows, estimator: Estimator, names: Sequence[str]
    ) -> Floats:
        return self.attempt(
            lambda: self.gpu.measure(lines, rows, estimator, names),
            lambda cpu: cpu.measure(to_host(lines), rows, estimator, names),
        )

    def sandwich(self, scores: Sequence[Groups], groups: int) -> Floats:
        return self.attempt(
            lambda: self.gpu.sandwich(scores, groups),
            lambda cpu: cpu.sandwich(_on_host(scores), groups),
        )


def _on_host(pieces: Sequence[Groups]) -> list[Groups]:
    return [Groups(piece.keys, to_host(piece.states)) for piece in pieces]
