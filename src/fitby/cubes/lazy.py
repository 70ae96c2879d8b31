"""Dask arrays: each chunk is folded alone, and the states of a series' chunks are merged."""

import functools
from typing import Any

import numpy as np

from fitby.cubes.folding import Folder
from fitby.cubes.operands import Operands
from fitby_kernels.protocol import Floats, to_host
from fitby_kernels.state import width_of


def lazy_states(operands: Operands, folder: Folder) -> Any:
    """With the shape of the series, and then a last axis for the fields."""
    import dask.array as da

    axes = tuple(range(next(iter(operands.values())).ndim))
    arguments = [each for array in operands.values() for each in (da.asanyarray(array), axes)]
    states = da.blockwise(
        functools.partial(_fold, folder, list(operands)),
        (*axes, len(axes)),
        *arguments,
        new_axes={len(axes): width_of(weighted="weights" in operands)},
        adjust_chunks={axes[-1]: 1},
        meta=np.empty((0,) * (len(axes) + 1)),
    )
    merge = functools.partial(_merge, folder)
    return da.reduction(
        states, merge, merge, axis=axes[-1], dtype=float, meta=np.empty((0,) * len(axes))
    )


def _fold(folder: Folder, names: list[str], *chunks: Any) -> Floats:
    folded = folder.fold(dict(zip(names, chunks, strict=True)))
    states = folded.unflatten(np.concatenate([to_host(piece) for piece in folded.pieces]))
    return np.expand_dims(states, -2)


def _merge(folder: Folder, states: Floats, axis: object = None, keepdims: bool = True) -> Floats:
    *shape, _, width = states.shape
    stretches = [np.ascontiguousarray(s).reshape(-1, width) for s in np.moveaxis(states, -2, 0)]
    merged = to_host(folder.merge(stretches)) if states.size else np.empty(0)
    return merged.reshape((*shape, *[1] * keepdims, width))
