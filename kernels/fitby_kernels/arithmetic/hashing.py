"""The hash that spreads keys over partitions and slots."""

import numpy as np

GOLDEN = np.uint64(0x9E3779B97F4A7C15)
ODD = np.uint64(0xD6E8FEB86659FD93)


def mix(key: np.uint64) -> np.uint64:
    """A bijection after which every input bit sways the top half."""
    key = (key ^ (key >> np.uint64(32))) * GOLDEN
    return (key ^ (key >> np.uint64(29))) * ODD
