"""Many live streams at once, each at a model's pace."""

import gc
import queue
import re
import statistics
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from lingxi_sdk import DEFAULT_MODEL, Lingxi
from lingxi_sdk.testing import frame
from lingxi_sdk.testing.player import Player, encode

from .row import Row
from .sdk_rig import our_text, peer_text, remote

RATE, SECONDS, SETTLING = 50, 8, 2
STAMP = b"0" * 16


def paced(stand_in):
    """Each delta is the moment that it was sent."""
    template = encode(frame("component.content", type="c_text", id="c", delta=f"{STAMP.decode()} "))

    def play(player, steps):
        began = time.monotonic()
        for tick in range(RATE * SECONDS):
            time.sleep(max(0, began + tick / RATE - time.monotonic()))
            player._sock.sendall(template.replace(STAMP, b"%016d" % (time.time() * 1e6)))
        play_script(player, steps)

    play_script, Player.play = Player.play, play
    stand_in.script(repeat=True)


def floor(url):
    """What the design costs by itself: a thread hands raw bytes to a queue, and nothing parses."""
    connector = Lingxi()._connector
    connections = connector.new_connections()
    session = connector.open_session(connections, DEFAULT_MODEL)
    chunks, sock = queue.Queue(), session.socket._socket._sock
    session.socket.send(b'{"data": {"agent_input": {"text": "hi"}}}')

    def read():
        while (data := sock.recv(2**16)) and b"run.end" not in data:
            chunks.put(data)
        chunks.put(data)
        chunks.put(None)
        connections.close()

    threading.Thread(target=read).start()
    return (b" ".join(re.findall(rb"\d{16}", data)) for data in iter(chunks.get, None))


def measure(read, url, streams):
    """Cores used, and the 99th percentile of delay, once every stream is open."""

    def follow(_):
        return [(time.time(), stamps) for stamps in read(url)]

    gc.disable()  # Or its pauses over the samples kept here would pass for the client's delay.
    with ThreadPoolExecutor(streams) as threads:
        following = threads.map(follow, range(streams))
        time.sleep(SETTLING)
        since, cpu = time.time(), time.process_time()
        time.sleep(SECONDS - 2 * SETTLING)
        until, cpu = time.time(), time.process_time() - cpu
        seen = [(at, int(s) / 1e6) for one in following for at, text in one for s in text.split()]
    gc.enable()
    assert len(seen) == streams * RATE * SECONDS
    delays = [at - sent for at, sent in seen if since < sent < until]
    return cpu / (until - since), statistics.quantiles(delays, n=100)[-1] * 1000


def rows():
    for streams in (20, 200):
        with remote(paced) as url:
            (cpu, delay), (peer_cpu, peer_delay), (least, _) = (
                measure(read, url, streams) for read in (our_text, peer_text, floor)
            )
        work = f"{streams} streams at {RATE} frames/s"
        shares = f"{cpu:.0%} of a core", f"{peer_cpu:.0%} (floor {least:.0%})"
        yield Row(f"{work}: CPU", *shares, f"{peer_cpu / cpu:.1f}x", "2x", cpu <= peer_cpu / 2)
        delays = f"{delay:.1f} ms", f"{peer_delay:.1f} ms"
        yield Row(f"{work}: p99 delay", *delays, "", "under 20 ms", delay < 20)
