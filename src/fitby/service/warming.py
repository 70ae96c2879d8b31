"""Loading, or compiling, the kernels that most requests need."""

import numpy as np
import pyarrow as pa

import fitby

ROWS = 100_000


def warm() -> None:
    numbers = np.random.default_rng(0).permutation(ROWS)
    few, sparse = numbers % 10, numbers << 30
    keys = {"few": few, "dense": numbers, "sparse": sparse, "sorted": np.arange(ROWS) // 5}
    rows = pa.table(keys | {"x": numbers / 2, "text": pa.array(numbers).cast(pa.string())})
    for by in [*keys, "text", ["few", "text"]]:
        fit = fitby.fit(rows, y="log(x + 1)", x="x", by=by, backend="cpu", progress=False)
        fit.merge(fit).table()
        fit.augment(rows)
