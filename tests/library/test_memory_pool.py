import threading

import numpy as np
import pyarrow as pa

from fitby.system.memory_pool import Pool
from fitby_kernels.host import Host

MEGABYTE = 1 << 20


def test_a_buffer_is_lent_again_only_when_no_view_of_it_is_left():
    host = Host(1, Pool(8 * MEGABYTE, 60).allocate)
    array = host.empty(MEGABYTE, np.uint8)
    address, view = array.ctypes.data, pa.py_buffer(array[8:].view(np.int64))
    del array
    other = host.empty(MEGABYTE, np.uint8)
    assert other.ctypes.data != address
    del view
    assert host.empty(MEGABYTE, np.uint8).ctypes.data == address


def test_idle_memory_is_bounded():
    pool = Pool(3 * MEGABYTE, 60)
    leases = [pool.allocate(MEGABYTE) for _ in range(5)] + [pool.allocate(4 * MEGABYTE)]
    leases.clear()
    assert 0 < pool.idle_bytes <= 3 * MEGABYTE


def test_idle_memory_is_freed_in_the_end():
    pool, before = Pool(3 * MEGABYTE, 0.05), set(threading.enumerate())
    pool.allocate(MEGABYTE)
    for sweeper in set(threading.enumerate()) - before:
        sweeper.join()
    assert pool.idle_bytes == 0
