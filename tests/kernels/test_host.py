import threading

import pytest

from fitby_kernels.host import Host


@pytest.mark.parametrize("threads", [1, 2, 7])
def test_map_keeps_the_order_also_when_nested(threads):
    host = Host(threads)
    sums = host.map(lambda n: sum(host.map(abs, range(n))), range(40))
    assert sums == [n * (n - 1) // 2 for n in range(40)]


def test_map_runs_on_as_many_threads_as_asked():
    meeting = threading.Barrier(3, timeout=60)

    def meet(_):
        meeting.wait()
        return threading.get_ident()

    assert len(set(Host(3).map(meet, range(9)))) == 3


@pytest.mark.parametrize("threads", [1, 3])
def test_map_raises_what_a_task_raises(threads):
    with pytest.raises(ZeroDivisionError):
        Host(threads).map(lambda n: 1 / (n - 5), range(20))
