"""A long answer through the terminal, a notebook and the gateway; and what the gateway adds."""

import io
import time
from statistics import median

import nbformat
import requests
from nbclient import NotebookClient
from rich.cells import cached_cell_len
from rich.console import Console

from lingxi_sdk import Lingxi
from lingxi_sdk.cli.view import View

from ..sdk.helpers import serving
from .row import Row
from .sdk_rig import answer, medians, our_text, remote

CHAT = {"messages": [{"role": "user", "content": "hi"}], "stream": True}
CELL = """
import statistics, timeit, lingxi_sdk.notebook
work = lambda: lingxi_sdk.notebook.show(lingxi_sdk.Lingxi().stream("hi"))
print(statistics.median(timeit.repeat(work, number=1, repeat=5)))
"""


def terminal():
    def work():
        cached_cell_len.cache_clear()  # It would favour the shorter answer, which fits in it.
        console = Console(file=io.StringIO(), force_terminal=True, width=100, height=40)
        View(console).show(Lingxi().stream("hi"))

    return medians(work, rounds=3)[0]


def notebook():
    book = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(CELL)])
    return float(NotebookClient(book).execute().cells[0].outputs[-1].text)


def chunks(http, url):
    key = {"Authorization": "Bearer key"}
    return http.post(f"{url}/chat/completions", json=CHAT, headers=key, stream=True).iter_content(
        None
    )


def gateway():
    with serving("--api-key", "key") as (url, _), requests.Session() as http:
        return medians(lambda: list(chunks(http, url)))[0]


def first_token():
    def until_first(pieces, is_token):
        began = time.perf_counter()
        next(filter(is_token, stream := pieces()))
        taken = time.perf_counter() - began
        list(stream)
        return taken * 1000

    def has_token(chunk):
        return b'"delta":{"content"' in chunk

    with remote(answer, 10) as origin, serving("--api-key", "key") as (url, _):
        http = requests.Session()
        pairs = [
            (
                until_first(lambda: chunks(http, url), has_token),
                until_first(lambda: our_text(origin), bool),
            )
            for _ in range(100)
        ]
    through, direct = map(median, zip(*pairs, strict=True))
    times = f"{through:.1f} ms", f"{direct:.1f} ms direct", f"+{through - direct:.1f} ms"
    return Row("First token through the gateway", *times, "under +5 ms", through - direct < 5)


def rows():
    for front_end in (terminal, notebook, gateway):
        times = []
        for count in (100_000, 10_000):
            with remote(answer, count, True):
                times.append(front_end())
        growth, cells = times[0] / times[1], (f"{seconds * 1000:,.0f} ms" for seconds in times)
        work = f"100,000 deltas in the {front_end.__name__}, beside 10,000"
        yield Row(work, *cells, f"{growth:.1f}x the time", "linear (12x at most)", growth <= 12)
    yield first_token()
