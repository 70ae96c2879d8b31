import pytest
from cupy.cuda.runtime import CUDARuntimeError

import fitby
from fitby import FitbyError
from tests.gpu.samples import MODEL, columns, shuffled

INSUFFICIENT_DRIVER, NO_DEVICE = 35, 100


@pytest.mark.parametrize(
    ("status", "cause"),
    [(INSUFFICIENT_DRIVER, "no working NVIDIA driver"), (NO_DEVICE, "no CUDA device")],
)
def test_what_is_missing_is_named(cupy, monkeypatch, status, cause):
    def count_devices():
        raise CUDARuntimeError(status)

    monkeypatch.setattr(cupy.cuda.runtime, "getDeviceCount", count_devices)
    with pytest.raises(FitbyError, match=cause):
        fitby.fit(columns(shuffled(3)), **MODEL, backend="gpu")
