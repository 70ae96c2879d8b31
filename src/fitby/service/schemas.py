"""The names and types of options over HTTP. What their values may be is for the library to say."""

from typing import Annotated, Any, Literal, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, WithJsonSchema

from fitby import options
from fitby.errors import FitbyError

MOST_PAIRS = 1000
MOST_KEYS = 64


def _choice(kind: Any) -> WithJsonSchema:
    return WithJsonSchema({"type": "string", "enum": list(get_args(kind))})


def _listed(given: Any) -> Any:
    return [given] if isinstance(given, str) else [] if given is None else given


class Options(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    def named(self, kind: type["Options"]) -> dict[str, Any]:
        return {name: getattr(self, name) for name in kind.model_fields}


class Columns(Options):
    columns: Annotated[list[str], BeforeValidator(_listed)] = Field(
        default=[], description="Or by commas"
    )

    @property
    def names(self) -> list[str]:
        return [name.strip() for listed in self.columns for name in listed.split(",")]


class CsvOption(Options):
    csv: list[str] = Field(default=[], description="Settings such as decimal=,")


class TableOptions(Columns):
    level: float = options.DEFAULT_LEVEL
    sort: bool = True


class ResultQuery(TableOptions, CsvOption):
    pass


class PredictOptions(CsvOption):
    interval: Annotated[str, _choice(options.Interval)] | None = None
    level: float = options.DEFAULT_LEVEL
    keep_input: bool = False


class LineOptions(CsvOption):
    y: list[str] = Field(description="A term; repeat it for a list")
    x: list[str] = Field(description="A term; repeat it for a list")
    by: Annotated[list[str], BeforeValidator(_listed)] = Field([], max_length=MOST_KEYS)
    where: str | None = None
    intercept: bool = True
    min_n: int | None = None
    time_unit: Annotated[str, _choice(options.TimeUnit)] = options.DEFAULT_TIME_UNIT
    time_origin: str | None = None
    weights: str | None = None
    weight_kind: Annotated[str, _choice(options.WeightKind)] = options.DEFAULT_WEIGHT_KIND
    order: str | None = None
    backend: Annotated[str, _choice(options.BackendName)] = options.DEFAULT_BACKEND
    threads: int | None = Field(None, description="At most; the server may use fewer")

    def is_list(self, name: str) -> bool:
        return len(getattr(self, name)) > 1

    @property
    def pairs(self) -> int:
        return len(_listed(self.y)) * len(_listed(self.x))

    def arguments(self, kind: type[Options]) -> dict[str, Any]:
        """Those of the options that `kind` has, as the library takes them."""
        if self.pairs > MOST_PAIRS:
            raise FitbyError(f"y and x make {self.pairs:,} pairs, and the limit is {MOST_PAIRS:,}")
        terms = {name: _listed(getattr(self, name)) for name in ("y", "x")}
        return self.named(kind) | {n: t if self.is_list(n) else t[0] for n, t in terms.items()}


class FitOptions(LineOptions):
    se: Annotated[str, _choice(options.ErrorKind)] = options.DEFAULT_SE
    cluster: str | None = None
    lags: int | None = None
    memory_limit: str | int | None = Field(None, description="At most; the server may use less")


class QueriedFit(FitOptions):
    listed: list[Literal["y", "x"]] = Field(
        [], description="Which is a list though it has one term"
    )

    def is_list(self, name: str) -> bool:
        return super().is_list(name) or name in self.listed


class FitQuery(TableOptions, QueriedFit):
    pass


class AugmentQuery(Columns, QueriedFit):
    pass


class WindowOptions(LineOptions):
    window: str | None = None
    halflife: str | None = None
    lag: int = 0
    level: float = options.DEFAULT_LEVEL


class RollingQuery(Columns, WindowOptions):
    pass


class JobRequest(TableOptions, FitOptions):
    model_config = ConfigDict(strict=True)

    source: str | list[str] = Field(description="Files, folders or globs, from the data root")
    y: str | list[str]  # type: ignore[assignment]
    x: str | list[str]  # type: ignore[assignment]

    csv: dict[str, Any] | list[str] = []  # type: ignore[assignment]

    def is_list(self, name: str) -> bool:
        return isinstance(getattr(self, name), list)

    @property
    def paths(self) -> list[str]:
        return list(_listed(self.source))


class Job(BaseModel):
    id: str
    status: Literal["queued", "running", "succeeded", "failed", "cancelled"]
    progress: float | None = Field(description="From 0 to 1, where the number of rows is known")
    rows_read: int
    error: str | None
    request: dict[str, Any]
    created_at: str
    ended_at: str | None
    expires_at: str | None


class Jobs(BaseModel):
    jobs: list[Job]


class Problem(BaseModel):
    error: str
