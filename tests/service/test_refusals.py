"""Bad and excessive requests get a quick 4xx that names the cause."""

import gzip
import json
import socket
import struct
import subprocess
import sys
from urllib.parse import urlsplit

import numpy as np
import pyarrow as pa
import pytest
import trustme

import fitby
from benchmarks.server import as_stream, serving, until
from fitby import FitbyError
from fitby.storage.formats import ARROW, CSV, PARQUET
from tests.library.samples import MODEL, assert_fits, sample
from tests.service.test_tables import BODIES, FIT

GOOD = as_stream(sample(), 200)


def refusal(answer, status, cause):
    assert (answer.status, list(answer.json())) == (status, ["error"]), answer.data
    assert cause in answer.json()["error"]


def tampered(keys, old, new):
    body = as_stream(pa.table({"k": keys, "x": [1.0] * 3, "y": [1.0] * 3}))
    old, new = (struct.pack(f"<{len(old)}i", *each) for each in (old, new))
    assert body.count(old) == 1
    return body.replace(old, new)


def repeated(entry, rows):
    keys = pa.DictionaryArray.from_arrays(np.zeros(rows, np.int8), [entry])
    return pa.table({"k": keys, "x": np.zeros(rows, np.int8), "y": np.zeros(rows, np.int8)})


TEXTS = pa.array(["abcde", "fg", "hij"])
CODED = pa.DictionaryArray.from_arrays(pa.array([2, 1, 2], pa.int32()), ["a", "b", "c"])
ZEROS = pa.table(dict.fromkeys("kxy", np.zeros(3_000_000)))
NOTHING = pa.table(dict.fromkeys("kxy", pa.nulls(2**30)))
BAD_BODIES = {
    "empty": (b"", ARROW, 400, "Arrow stream"),
    "cut in a batch": (GOOD[:-900], ARROW, 400, "Arrow stream"),
    "cut between batches": (GOOD[:-8], ARROW, 400, "end-of-stream marker"),
    "two streams": (GOOD + GOOD, ARROW, 400, "end-of-stream marker"),
    "offsets": (tampered(TEXTS, [0, 5, 7, 10], [0, 2**30, 7, 10]), ARROW, 400, "malformed"),
    "last offset": (tampered(TEXTS, [0, 5, 7, 10], [0, 5, 7, 2**30]), ARROW, 400, "Arrow stream"),
    "indices": (tampered(CODED, [2, 1, 2], [2, 2**30, -1]), ARROW, 400, "malformed"),
    "cut Parquet": (BODIES[PARQUET](sample())[:-9], PARQUET, 400, "cannot read 'the body'"),
    "cut CSV": (b"k,x,y\na,1,2\na,1", CSV, 400, "cannot read 'the body'"),
    "form": (GOOD, "application/x-www-form-urlencoded", 415, "Content-Type must be"),
    "large": (bytes(21_000_000), CSV, 413, "--max-body"),
    "compressed zeros": (as_stream(ZEROS, compression="zstd"), ARROW, 413, "--max-decompressed"),
    "rows of nothing": (as_stream(NOTHING), ARROW, 413, "--max-decompressed"),
    "Parquet of zeros": (BODIES[PARQUET](ZEROS), PARQUET, 413, "--max-decompressed"),
    "a long entry": (as_stream(repeated("k" * 10**6, 50_000)), ARROW, 413, "--max-decompressed"),
    "the same in Parquet": (BODIES[PARQUET](repeated("k" * 10**6, 999)), PARQUET, 413, "--max-dec"),
}


@pytest.mark.parametrize(("body", "kind", "status", "cause"), BAD_BODIES.values(), ids=BAD_BODIES)
def test_bad_bodies(server, body, kind, status, cause):
    refusal(server.post(FIT, body, kind), status, cause)
    assert server.post(FIT, GOOD).status == 200


def test_flipped_bytes_give_an_answer_or_a_4xx(server):
    random, rows = np.random.default_rng(3), sample(20).append_column("d", [["p", "q"] * 10])
    rows = rows.set_column(4, "d", rows["d"].dictionary_encode())
    for kind, body in [
        (ARROW, as_stream(rows)),
        (ARROW, as_stream(rows, compression="lz4")),
        (PARQUET, BODIES[PARQUET](rows)),
    ]:
        for _ in range(150):
            changed = np.frombuffer(body, np.uint8).copy()
            changed[random.integers(0, len(body), 2)] = random.integers(0, 256, 2)
            answer = server.post("/v1/augment?y=y&x=x&by=k&by=d", changed.tobytes(), kind)
            assert answer.status in (200, 400, 413)


@pytest.mark.parametrize(
    ("path", "headers", "status", "cause"),
    [
        (f"{FIT}&wehre=x", {}, 400, "no option 'wehre'"),
        (f"{FIT}&where=x>0&where=x<1", {}, 400, "takes one value"),
        (f"{FIT}&min_n=few", {}, 400, "min_n: "),
        ("/v1/fit?y=y", {}, 400, "x: Field required"),
        (f"{FIT}&where={'x+' * 5001}x", {}, 400, "longer than 10,000"),
        (f"{FIT}&where={'-' * 200}x", {}, 400, "deep"),
        (FIT + "&y=y&x=x" * 40, {}, 400, "1,681 pairs"),
        (FIT, {"padding": "x" * 10**6}, 400, "64 KiB"),
        (FIT, {"accept": "text/html"}, 406, "Accept must allow"),
        (FIT, {"content_encoding": "gzip"}, 400, "not valid gzip"),
        (FIT, {"origin": "https://example.com"}, 403, "no web page"),
        (FIT, {"sec_fetch_site": "cross-site"}, 403, "no web page"),
        (FIT, {"host": "rebound.example.com"}, 403, "only to localhost"),
        ("/v1/fits", {}, 404, "Not Found"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_bad_requests(server, path, headers, status, cause):
    refusal(server.post(path, GOOD, **headers), status, cause)


def test_limits_that_show_only_on_the_way(server):
    refusal(server.post(FIT, iter([bytes(10**6)] * 21), CSV), 413, "--max-body")
    bomb = gzip.compress(bytes(30_000_000))
    refusal(server.post(FIT, bomb, CSV, content_encoding="gzip"), 413, "decompressed body")
    many = pa.table({"k": np.arange(500_000), "x": np.zeros(500_000), "y": np.zeros(500_000)})
    refusal(server.post(FIT, as_stream(many)), 413, "--max-result")


def started_upload(server):
    """It promises more than it sends."""
    address = urlsplit(server.url)
    connection = socket.create_connection((address.hostname, address.port), timeout=30)
    head = f"POST {FIT} HTTP/1.1\r\nHost: localhost\r\nContent-Type: {ARROW}\r\nContent-Length: 99"
    connection.sendall(f"{head}\r\n\r\nsome".encode())
    return connection


def test_a_stalled_upload_is_dropped(server):
    with started_upload(server) as connection:
        assert connection.recv(1000).startswith(b"HTTP/1.1 408")


def test_a_full_server_says_when_to_retry_and_a_hang_up_frees_a_place(tmp_path):
    with serving(tmp_path, "--max-requests", "1") as server:
        with started_upload(server):
            until(lambda: server.metric("fitby_requests_admitted") == 1)
            refusal(answer := server.post(FIT, GOOD), 429, "--max-requests")
            assert answer.headers["retry-after"] == "1"
        until(lambda: server.post(FIT, GOOD).status == 200)
        refusal(server.request("GET", "/v1/jobs"), 403, "no --data-root")


def test_a_token_and_tls(tmp_path):
    authority, cafile, token = trustme.CA(), str(tmp_path / "ca.pem"), "s3cret-token"
    authority.cert_pem.write_to_path(cafile)
    certificate = authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem
    certificate.write_to_path(tmp_path / "server.pem")
    tls = ["--certfile", tmp_path / "server.pem"]
    with serving(tmp_path, *tls, cafile=cafile, FITBY_TOKEN=token) as server:
        for path in ("/metrics", "/openapi.json", f"/v1/jobs/{token}?token={token}", "/healthz/"):
            refusal(server.request("GET", path, authorization="Bearer wrong"), 401, "token")
        assert_fits(
            fitby.connect(server.url, token, cafile=cafile).fit(sample(), **MODEL), sample()
        )
        with pytest.raises(FitbyError, match="needs its token"):
            fitby.connect(server.url, cafile=cafile).fit(sample(200_000), **MODEL)
        with pytest.raises(FitbyError, match="certificate"):
            fitby.connect(server.url, token).jobs()
        entries = [json.loads(line) for line in server.log.read_text().splitlines()]
    assert {"route": "/v1/fit", "status": 200}.items() <= next(
        e for e in entries if e.get("route") == "/v1/fit"
    ).items()
    assert token not in str(entries)


def test_no_other_address_without_a_token(monkeypatch):
    monkeypatch.delenv("FITBY_TOKEN", raising=False)
    command = [sys.executable, "-m", "fitby", "serve", "--host", "0.0.0.0", "--port", "0"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert done.returncode == 2
    assert "set FITBY_TOKEN" in done.stderr
