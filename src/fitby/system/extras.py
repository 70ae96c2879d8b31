"""Packages that only some calls need."""

import importlib
from typing import Any

from fitby.errors import FitbyError


def require(module: str, extra: str | None = None) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        package = (error.name or module).partition(".")[0]
        mend = f"install fitby with its extra {extra}, as in pip install '.[{extra}]' in a clone"
        mend = mend if extra else f"run: pip install {package}"
        raise FitbyError(f"{package} is not installed; {mend}") from error
