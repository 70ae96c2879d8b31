"""Errors, and what a client is told of them."""

import errno
import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa
from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError
from starlette.exceptions import HTTPException

from fitby.errors import FitbyError, quote

RETRY_SECONDS = 1


class RefusalError(Exception):
    """No `FitbyError`, so that it passes through the library's rewording of those."""

    def __init__(self, status: int, cause: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(cause)
        self.status, self.headers = status, headers


class TooLargeError(RefusalError):
    def __init__(self, what: str, limit: float, name: str) -> None:
        super().__init__(413, f"{what} is over {limit:,.0f} bytes, the server's limit ({name})")


class AbandonedError(BaseException):
    """Stops work that nobody waits for. Like Ctrl-C, it passes every handler of errors."""


def busy(cause: str) -> RefusalError:
    return RefusalError(429, f"{cause}; try again later", {"Retry-After": str(RETRY_SECONDS)})


@dataclass(frozen=True)
class Wording:
    folders: Sequence[str]  # of the server, which no message may show

    def of(self, error: Exception) -> tuple[int, str]:
        """The status and the message. An error that is no caller's fault is logged."""
        status, message = _explained(error)
        for folder in sorted(self.folders, key=len, reverse=True):
            message = re.sub(rf"(?<![\w/]){re.escape(folder)}(/|(?![\w.-]))", "", message)
        return status, message


def _explained(error: Exception) -> tuple[int, str]:
    if isinstance(error, RefusalError):
        return error.status, str(error)
    if isinstance(error, HTTPException):
        return error.status_code, error.detail
    if isinstance(error, RequestValidationError | ValidationError):
        first = error.errors()[0]
        name = next((part for part in first["loc"] if part not in ("query", "header")), None)
        if first["type"] == "extra_forbidden":
            return 400, f"there is no option {quote(name)} here"
        return 400, f"{name or 'the body'}: {first['msg']}"
    if getattr(error.__cause__ or error, "errno", None) in (
        errno.ENOSPC,
        errno.EDQUOT,
        errno.EFBIG,
    ):
        return 507, "the server's disk is full"
    if isinstance(error, MemoryError):
        return 413, "the request needs more memory than the server has"
    if isinstance(error, FitbyError):
        return 400, str(error)
    if isinstance(error, pa.ArrowException | UnicodeError):  # over a type that hardly anyone uses
        return 400, f"cannot work with this data: {str(error).partition(chr(10))[0][:400]}"
    logging.getLogger("fitby").error("internal error", exc_info=error)
    return 500, "internal error; the server's log has the details"
