"""What the SDK's benchmarks share: a stand-in in another process, a slow link, and the peers."""

import contextlib
import json
import multiprocessing
import os
import queue
import random
import socket
import ssl
import statistics
import tempfile
import threading
import time
from pathlib import Path
from unittest import mock

import requests
from websockets.sync.client import connect

from lingxi_sdk import Lingxi
from lingxi_sdk.testing import StandIn, text
from lingxi_sdk.testing.player import encode

from ..sdk.helpers import server_tls

COOKIE = {"Cookie": f"wps_sid={StandIn.wps_sid}"}
OFFICE = "/api/aioffice/v1"


def deltas(count, chinese=False, seed=0):
    """Pieces of one to six characters, with the spaces, emphasis and paragraphs of an answer."""
    generator = random.Random(seed)
    letters = [chr(0x4E00 + n) for n in range(3000)] if chinese else "etaoinshrdlucmfw   "
    pieces = ("".join(generator.choices(letters, k=generator.randint(1, 6))) for _ in range(count))
    return [p + generator.choices(["", " **a** ", ".\n\n"], [97, 2, 1])[0] for p in pieces]


def answer(stand_in, count, chinese=False):
    """Encoded beforehand, so that the server is never what is measured."""
    stand_in.script(b"".join(map(encode, text(*deltas(count, chinese)))), repeat=True)


@contextlib.contextmanager
def remote(arrange, *arguments, tls=False, round_trip=0):
    """The URL of a stand-in in another process, in a clean environment and an empty folder."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    kept = {name: os.environ[name] for name in ("PATH", "SYSTEMROOT") if name in os.environ}
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        ca = str(Path(folder, "ca.pem"))
        server = context.Process(
            target=_serve, args=(theirs, arrange, arguments, tls and ca, round_trip), daemon=True
        )
        server.start()
        theirs.close()  # So that a server that dies raises here.
        stack.callback(server.join)
        stack.callback(server.kill)
        url = ours.recv()
        kept |= {"LINGXI_BASE_URL": url, "LINGXI_WPS_SID": StandIn.wps_sid, "HOME": folder}
        kept |= {"REQUESTS_CA_BUNDLE": ca} if tls else {}
        stack.enter_context(mock.patch.dict(os.environ, kept, clear=True))
        stack.callback(os.chdir, os.getcwd())
        os.chdir(folder)
        yield url


def _serve(pipe, arrange, arguments, ca, round_trip):
    with StandIn(server_tls(ca) if ca else None) as stand_in:
        if round_trip:
            origin, _, port = stand_in.base_url.rpartition(":")
            stand_in.base_url = f"{origin}:{_slow_link(int(port), round_trip)}"
        arrange(stand_in, *arguments)
        pipe.send(stand_in.base_url)
        pipe.recv()


def _slow_link(port, round_trip):
    """A relay that delays each direction by half a round trip, and a new connection by one."""
    listener = socket.create_server(("127.0.0.1", 0), backlog=128)

    def read(source, line, earliest):
        data = True
        while data:
            try:
                data = source.recv(2**16)
            except OSError:
                data = b""
            line.put((max(time.monotonic(), earliest) + round_trip / 2, data))

    def write(target, line):
        with contextlib.suppress(OSError):
            for due, data in iter(line.get, None):
                time.sleep(max(0, due - time.monotonic()))
                if not data:
                    return target.shutdown(socket.SHUT_WR)
                target.sendall(data)
        return None

    def accept():
        while True:
            pair = listener.accept()[0], socket.create_connection(("127.0.0.1", port))
            for source, target in (pair, pair[::-1]):
                target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                line, earliest = queue.SimpleQueue(), time.monotonic() + round_trip
                threading.Thread(target=read, args=(source, line, earliest), daemon=True).start()
                threading.Thread(target=write, args=(target, line), daemon=True).start()

    threading.Thread(target=accept, daemon=True).start()
    return listener.getsockname()[1]


def peer_frames(url):
    """The least that a client on `websockets.sync` and `json` must do."""
    reply = requests.post(f"{url}{OFFICE}/cowork/sessions", json={}, headers=COOKIE).json()
    path = f"{OFFICE}/cowork/sessions/{reply['data']['session_id']}/sandbox/completions/ws"
    ca = os.environ.get("REQUESTS_CA_BUNDLE")
    options = {"additional_headers": COOKIE, "max_size": None, "compression": None}
    options["ssl"] = ca and ssl.create_default_context(cafile=ca)
    with connect("ws" + url.removeprefix("http") + path, **options) as connection:
        connection.send(json.dumps({"data": {"agent_input": {"text": "hi"}}}))
        for message in connection:
            frame = json.loads(message)
            if frame["event"] == "run.end":
                return
            yield frame["data"]


def peer_text(url):
    return (data["delta"] for data in peer_frames(url) if "delta" in data)


def our_text(url):
    return Lingxi().stream("hi").text_stream


def medians(*works, rounds=5):
    """Each work's median seconds, taken in turns after one round to warm up."""
    samples = [[] for _ in works]
    for _ in range(rounds + 1):
        for work, times in zip(works, samples, strict=True):
            began = time.perf_counter()
            work()
            times.append(time.perf_counter() - began)
    return [statistics.median(times[1:]) for times in samples]
