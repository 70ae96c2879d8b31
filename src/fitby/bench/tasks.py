"""What is timed: fitby's call, and each peer's in the fastest form known to us.

A task has a method for each peer that can do it.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.special import stdtr

import fitby

NANOSECONDS_A_DAY = 86_400e9
STATISTICS = ("n", "slope", "intercept", "r2", "slope_se")


@dataclass(frozen=True)
class Task(ABC):
    data: Any
    path: str | None  # a glob of files that hold the table, to read in its place
    threads: int

    needs_arrow = False  # whether `finished` is part of what is timed

    @abstractmethod
    def ours(self) -> Any: ...

    @abstractmethod
    def comparable(self, table: Any) -> Any:
        """Of anyone's answer, the numbers that must agree."""

    @property
    def has_nulls(self) -> bool:
        return any(
            self.data[name].null_count for name in ("x", "y") if name in self.data.column_names
        )

    @property
    def keys(self) -> list[str]:
        return [name for name in self.data.column_names if name.startswith("k")]

    @property
    def by(self) -> str:
        return ", ".join(self.keys)

    def fit(self, y: Any = "y", **options: Any) -> fitby.Fit:
        model: dict[str, Any] = {"y": y, "x": "x", "by": self.keys, "threads": self.threads}
        return fitby.fit(self.path or self.data, **model, **options)

    def finished(self, table: Any) -> Any:
        return table

    def by_key(self, table: pa.Table, name: str) -> Any:
        """A column of the groups in which a peer's raw sums keep some digits."""
        table = table.filter(table["n"].to_numpy() >= 3)
        keys = {
            k: table[k].cast(pa.string()) if "view" in str(table[k].type) else table[k]
            for k in self.keys
        }
        table = pa.table(keys | {name: table[name]}).sort_by([(k, "ascending") for k in keys])
        return table[name].to_numpy()


class Fit(Task):
    @property
    def ys(self) -> list[str]:
        return [name for name in self.data.column_names if name.startswith("y")]

    @property
    def ending(self) -> str:
        return ""

    def ours(self) -> Any:
        return self.fit().table(*STATISTICS, sort=False)

    def comparable(self, table: Any) -> Any:
        return self.by_key(table, "slope")

    @property
    def has_times(self) -> bool:
        return bool(pa.types.is_timestamp(self.data["x"].type))

    def sql(self, source: str, line: Callable[[str, str], str]) -> str:
        """`line(y, s)` gives the columns for one y, whose names end in s."""
        lines = ", ".join(line(y, y[1:]) for y in self.ys)
        where = "WHERE x IS NOT NULL AND y IS NOT NULL" * self.has_nulls
        rest = f"{where} GROUP BY {self.by} {self.ending}"
        return f"SELECT {self.by}, count(*) AS n, {lines} FROM {source} {rest}"

    def clickhouse(self, source: str) -> str:
        x = f"toUnixTimestamp64Nano(x) / {NANOSECONDS_A_DAY}" if self.has_times else "x"
        return self.sql(
            source,
            lambda y, s: (
                f"(simpleLinearRegression({x}, {y}) AS line{s}).1 AS slope{s},"
                f" line{s}.2 AS intercept{s}, corr({x}, {y}) * corr({x}, {y}) AS r2{s}"
            ),
        )

    def duckdb(self, source: str) -> str:
        x = f"epoch_ns(x) / {NANOSECONDS_A_DAY}" if self.has_times else "x"
        return self.sql(
            source,
            lambda y, s: (
                f"covar_pop({y}, {x}) / var_pop({x}) AS slope{s},"
                f" avg({y}) - slope{s} * avg({x}) AS intercept{s},"
                f" slope{s} * covar_pop({y}, {x}) / var_pop({y}) AS r2{s}"
            ),
        )

    def polars(self, pl: Any, rows: Any) -> Any:
        if self.has_times:
            rows = rows.with_columns(pl.col("x").cast(pl.Int64) / NANOSECONDS_A_DAY)
        x = pl.col("x")
        sums, lines = {"n": pl.len(), "mx": x.mean(), "xx": x.var()}, {}
        for y, s in ((pl.col(name), name[1:]) for name in self.ys):
            sums |= {f"my{s}": y.mean(), f"yy{s}": y.var(), f"xy{s}": pl.cov(x, y)}
            slope = lines[f"slope{s}"] = pl.col(f"xy{s}") / pl.col("xx")
            lines[f"intercept{s}"] = pl.col(f"my{s}") - slope * pl.col("mx")
            lines[f"r2{s}"] = slope * pl.col(f"xy{s}") / pl.col(f"yy{s}")
        rows = rows.drop_nulls(["x", "y"]) if self.has_nulls else rows
        return rows.group_by(self.keys).agg(**sums).select(*self.keys, "n", **lines)


class DefaultCall(Fit):
    """Sorted, and with p-values, which the peers take from SciPy."""

    needs_arrow = True

    @property
    def ending(self) -> str:
        return f"ORDER BY {self.by}"

    def ours(self) -> Any:
        return self.fit().table()

    def polars(self, pl: Any, rows: Any) -> Any:
        return super().polars(pl, rows).sort(self.keys)

    def finished(self, table: Any) -> Any:
        df, r2 = table["n"].to_numpy() - 2.0, table["r2"].to_numpy()
        with np.errstate(all="ignore"):
            return table.append_column("p", [2 * stdtr(df, -np.sqrt(df * r2 / (1 - r2)))])


class ManyY(Fit):
    def ours(self) -> Any:
        return self.fit(y=self.ys).table(*STATISTICS, sort=False)

    def comparable(self, table: Any) -> Any:
        if "y_name" in table.column_names:
            return self.by_key(table.filter(pc.field("y_name") == "y7"), "slope")
        return self.by_key(table, "slope7")


class Residuals(Task):
    """The peers join each row to its group's line, and may return the rows in any order."""

    moments = ""

    def ours(self) -> Any:
        return self.fit().augment(self.data)

    def comparable(self, table: Any) -> Any:
        return np.nan_to_num(table.sort_by("x")["residual"].to_numpy(), posinf=0, neginf=0)

    def clickhouse(self, source: str) -> str:
        return self.joined("(simpleLinearRegression(x, y) AS line).1 AS slope, line.2 AS intercept")

    def duckdb(self, source: str) -> str:
        return self.joined(
            "covar_pop(y, x) / var_pop(x) AS slope, avg(y) - slope * avg(x) AS intercept"
        )

    def joined(self, line: str) -> str:
        lines = f"SELECT {self.by}, {line} {self.moments} FROM t GROUP BY {self.by}"
        return self.sql(f"t JOIN ({lines}) AS lines USING ({self.by})")

    def sql(self, rows: str) -> str:
        added = "intercept + slope * x AS fitted, y - fitted AS residual"
        return f"SELECT {self.by}, x, y, {added} FROM {rows}"

    def lines(self, pl: Any, rows: Any) -> Any:
        x, y, slope = pl.col("x"), pl.col("y"), pl.col("xy") / pl.col("xx")
        sums = {"n": pl.len(), "mx": x.mean(), "my": y.mean(), "xx": x.var(), "xy": pl.cov(x, y)}
        line = {"slope": slope, "intercept": pl.col("my") - slope * pl.col("mx")}
        return rows.group_by(self.keys).agg(**sums).with_columns(**line)

    def polars(self, pl: Any, rows: Any) -> Any:
        fitted = pl.col("intercept") + pl.col("slope") * pl.col("x")
        joined = rows.join(self.lines(pl, rows).select(*self.keys, "slope", "intercept"), self.keys)
        return joined.select(*self.keys, "x", "y", fitted=fitted, residual=pl.col("y") - fitted)


class Hc1(Residuals):
    moments = ", avg(x) AS mx, count(*) * var_pop(x) AS sxx"

    def ours(self) -> Any:
        return self.fit(se="hc1").table(*STATISTICS, sort=False)

    def comparable(self, table: Any) -> Any:
        return self.by_key(table, "slope_se")

    def sql(self, rows: str) -> str:
        scores = f"SELECT {self.by}, (y - intercept - slope * x) * (x - mx) / sxx AS s FROM {rows}"
        error = "count(*) AS n, sqrt(sum(s * s) * n / (n - 2)) AS slope_se"
        return f"SELECT {self.by}, {error} FROM ({scores}) GROUP BY {self.by}"

    def polars(self, pl: Any, rows: Any) -> Any:
        x, y, n, mx, slope, intercept = map(pl.col, ("x", "y", "n", "mx", "slope", "intercept"))
        lines, score = self.lines(pl, rows), (y - intercept - slope * x) * (x - mx)
        joined = rows.join(lines.select(*self.keys, slope, intercept, mx), self.keys)
        meat = joined.group_by(self.keys).agg(meat=(score**2).sum())
        error = (pl.col("meat") * n / (n - 2.0)).sqrt() / (pl.col("xx") * (n - 1))
        return meat.join(lines, self.keys).select(*self.keys, n, slope_se=error)


@dataclass(frozen=True)
class Rolling(Task):
    """Polars relies on the rows being in time order. ClickHouse's cost grows with the window."""

    window: int

    def ours(self) -> Any:
        model: dict[str, Any] = {
            "y": "y",
            "x": "x",
            "by": self.keys,
            "order": "t",
            "threads": self.threads,
        }
        return fitby.rolling(self.data, **model, window=self.window, columns="slope")

    def comparable(self, table: Any) -> Any:
        table = table.filter(table["t"].to_numpy() >= self.window - 1)
        return table.sort_by("x")["slope"].to_numpy()

    def duckdb(self, source: str) -> str:
        frame = f"PARTITION BY {self.by} ORDER BY t ROWS {self.window - 1} PRECEDING"
        return f"SELECT *, regr_slope(y, x) OVER ({frame}) AS slope FROM {source}"

    def slope(self, pl: Any) -> Any:
        return pl.rolling_cov("x", "y", window_size=self.window) / pl.col("x").rolling_var(
            self.window
        )

    def polars(self, pl: Any, rows: Any) -> Any:
        return rows.with_columns(slope=self.slope(pl).over(self.keys))


class RollingInRuns(Rolling):
    def polars_told(self, pl: Any, rows: Any) -> Any:
        """That each group's rows lie together: one window rolls through them all."""
        whole = pl.col("k0") == pl.col("k0").shift(self.window - 1)
        return rows.with_columns(slope=pl.when(whole).then(self.slope(pl)))


class Pixels(Task):
    def ours(self) -> Any:
        fit = fitby.fit_arrays(y=self.data, x=np.arange(len(self.data)), threads=self.threads)
        return {name: getattr(fit, name) for name in STATISTICS}

    def comparable(self, found: Any) -> Any:
        return found["slope"]

    def numpy(self) -> dict[str, Any]:
        """Masked sums, as matrix products."""
        powers = np.vander(np.arange(len(self.data), dtype=float), 3, increasing=True).T
        present = ~np.isnan(self.data)
        y = np.where(present, self.data, 0.0)
        (n, sx, xx), (sy, xy) = powers @ present.astype(float), powers[:2] @ y
        sxy = xy - sx * sy / n
        slope = sxy / (xx - sx * sx / n)
        r2 = slope * sxy / (np.einsum("ij,ij->j", y, y) - sy * sy / n)
        return {"n": n, "slope": slope, "intercept": (sy - slope * sx) / n, "r2": r2}
