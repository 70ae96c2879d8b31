"""The service under load, cut off, and fuzzed."""

import json
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fitby
from benchmarks import processes
from benchmarks.server import as_stream, serving, until
from fitby import FitbyError
from fitby.storage.formats import ARROW
from tests.library.samples import MODEL, assert_same_table, panel

pytestmark = pytest.mark.slow
FIT = "/v1/fit?y=y&x=x&by=k"
MEMORY = "process_resident_memory_bytes"


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """`long` takes some seconds."""
    root = tmp_path_factory.mktemp("root")
    (root / "long").mkdir()
    processes.write_rows(root / "long/0.parquet", 5_000_000, 100_000)
    for copy in range(1, 60):
        (root / f"long/{copy}.parquet").hardlink_to(root / "long/0.parquet")
    pq.write_table(panel(), root / "short.parquet")
    return root


def is_under_way(job):
    return job.status()["status"] == "running" and job.status()["rows_read"] > 0


def test_32_clients_for_a_minute(tmp_path):
    tables = [
        panel(rows, rows // 50, seed) for seed, rows in enumerate([1000, 1000, 9000, 200_000])
    ]
    cases = [(as_stream(rows), fitby.fit(rows, **MODEL).table()) for rows in tables]
    with serving(tmp_path) as server, ThreadPoolExecutor(32) as clients:
        deadline = time.monotonic() + 60

        def keep_asking(client):
            random, answered = np.random.default_rng(client), 0
            while time.monotonic() < deadline:
                body, expected = cases[random.integers(len(cases))]
                table = pa.ipc.open_stream(server.post(FIT, body).data).read_all()
                assert_same_table(
                    table.select(["k", "n", "slope"]), expected.select(["k", "n", "slope"])
                )
                answered += 1
            return answered

        answers, memory = clients.map(keep_asking, range(32)), []
        while time.monotonic() < deadline:
            time.sleep(1)
            memory.append(server.metric(MEMORY))
        assert min(answers) > 0
    assert np.median(memory[-15:]) < 1.1 * np.median(memory[15:30])


@pytest.mark.parametrize("signal", ["kill", "terminate"])
def test_accepted_jobs_outlast_the_server(root, tmp_path, signal):
    with serving(tmp_path, "--data-root", root, "--max-jobs", "2") as server:
        client = fitby.connect(server.url)
        done = client.submit("short.parquet", **MODEL).wait()
        long, queued = (client.submit(name, **MODEL) for name in ("long", "short.parquet"))
        with pytest.raises(FitbyError, match="--max-jobs"):
            client.submit("short.parquet", **MODEL)
        until(lambda: is_under_way(long))
        assert server.post(FIT, as_stream(panel())).status == 200
        assert 0 < long.status()["progress"] < 1
        getattr(server.process, signal)()
        assert server.process.wait() == (0 if signal == "terminate" else -9)
    with serving(tmp_path, "--data-root", root) as server:
        done, long, queued = (fitby.connect(server.url).job(j.id) for j in (done, long, queued))
        assert np.sum(long.table("n")["n"]) == 300_000_000
        for job in (done, queued):
            assert_same_table(job.table(), fitby.fit(panel(), **MODEL).table())


def test_cancelling_stops_a_job(root, tmp_path):
    with serving(tmp_path, "--data-root", root) as server:
        client = fitby.connect(server.url)
        long, queued, short = (
            client.submit(name, **MODEL) for name in ("long", "long", "short.parquet")
        )
        until(lambda: is_under_way(long))
        queued.cancel()
        long.cancel()
        short.wait()
        assert [job.status()["status"] for job in client.jobs()] == [
            "succeeded",
            "cancelled",
            "cancelled",
        ]
        entries = map(json.loads, server.log.read_text().splitlines())
        assert {entry["job"] for entry in entries if "job" in entry} <= {short.id}


def sent(server, path, body):
    address = urlsplit(server.url)
    connection = socket.create_connection((address.hostname, address.port))
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: {ARROW}\r\n"
    connection.sendall(f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body)
    return connection


def test_a_hang_up_stops_the_work_and_sigterm_drains(tmp_path):
    body = as_stream(panel(3_000_000).select(["k", "x", "y"]))
    endless = FIT + "".join(f"&y=exp(y/{n})&x=log1p(abs(x)*{n})" for n in range(1, 30))
    with serving(tmp_path) as server:
        spent = server.metric("process_cpu_seconds_total")
        with sent(server, f"{endless}&se=hc3", body):
            until(lambda: server.metric("process_cpu_seconds_total") > spent + 1)
        until(lambda: server.metric("fitby_requests_admitted") == 0)
        assert server.metric("process_cpu_seconds_total") < spent + 10  # of about a minute in all

        with sent(server, f"{FIT}&se=hc3", body) as connection:
            server.process.terminate()
            assert connection.recv(100).startswith(b"HTTP/1.1 200")
        assert server.process.wait() == 0


def test_a_large_body_is_not_held_whole(tmp_path):
    x = np.arange(50_000_000.0)
    with serving(tmp_path) as server:
        answer = server.post("/v1/fit?y=y&x=x&columns=n", as_stream(pa.table({"x": x, "y": x})))
        assert pa.ipc.open_stream(answer.data).read_all()["n"].to_pylist() == [len(x)]
        with open(f"/proc/{server.process.pid}/status") as facts:
            (peak,) = (int(line.split()[1]) for line in facts if line.startswith("VmHWM"))
    assert 1024 * peak < 2 * x.nbytes * 0.75


def test_schemathesis_finds_no_5xx(root, tmp_path):
    with serving(tmp_path, "--data-root", root, FITBY_TOKEN="token") as server:
        command = [f"{sys.prefix}/bin/schemathesis", "run", f"{server.url}/openapi.json"]
        command += ["--checks", "not_a_server_error", "--max-examples", "50", "--seed", "1"]
        command += ["--header", "Authorization: Bearer token", "--suppress-health-check", "all"]
        done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
        assert done.returncode == 0, done.stdout[-5000:]
        assert "traceback" not in server.log.read_text()
