import json

import pyarrow.csv

from tests.cli.test_commands import run
from tests.library.samples import panel


def rows_of(tmp_path, *arguments):
    done = run(
        "bench", *arguments, "--peers", "polars,duckdb", "--rounds", "1", "-o", tmp_path / "a.json"
    )
    assert done.returncode == 0, done.stderr
    rows = json.loads((tmp_path / "a.json").read_text())["rows"]
    for name, row in rows.items():
        times = row["milliseconds"]
        assert row["ratio"] == min(times["polars"], times["duckdb"]) / times["fitby"]
        assert row["agreement"] == {"polars": 1, "duckdb": 1}
        assert f"\n{name} " in done.stdout
    return list(rows)


def test_standard_shapes(tmp_path):
    assert rows_of(tmp_path, "--shapes", "mid,csv", "--scale", "0.001") == ["mid", "csv"]
    assert "did you mean 'dense'" in run("bench", "--shapes", "dens").stderr


def test_a_file_of_ones_own(tmp_path):
    pyarrow.csv.write_csv(panel().rename_columns({"name": "x'); --"}), tmp_path / "rows.csv")
    model = ["--y", "2 * y", "--x", "x", "--by", "x'); --", "--by", "firm"]
    assert rows_of(tmp_path, tmp_path / "rows.csv", *model) == ["in memory", "from Parquet"]
