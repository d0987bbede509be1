"""A Python agent's shell, fetch and search tools, each under the guard.

Give TOOLS to your agent loop, or try one by hand:

    python examples/guard_tools.py bash "git clone https://github.com/nodejs/node.git"
    python examples/guard_tools.py web_fetch https://docs.python.org/3/library/threading.html

Search goes to the SearXNG server that SEARCH_URL names; put your own provider in `find`.
"""

import os
import sys

import requests

import stallguard

SEARCH_URL = os.environ.get("SEARCH_URL", "http://localhost:8888/search")
MAX_PAGE = 200_000
# Python cannot kill a call that the guard has left behind, so each still needs an end of its own.
TIMEOUT = 60


def find(query):
    reply = requests.get(SEARCH_URL, {"q": query, "format": "json"}, timeout=TIMEOUT)
    reply.raise_for_status()
    return reply.json()["results"]


guard = stallguard.Guard(search=find)


def bash(command):
    """Run a shell command. A download that stalls is aborted, and the result says what to try."""
    return guard.run(command).tool_result


@guard.tool("web_fetch")
def web_fetch(url):
    """Read a page. If it takes too long, the result is a search for it."""
    page = b""
    with requests.get(url, stream=True, timeout=TIMEOUT) as reply:
        reply.raise_for_status()
        for chunk in reply.iter_content(8192):
            page += chunk
            if len(page) >= MAX_PAGE or stallguard.cancelled():
                break
    return page.decode(errors="replace")


@guard.tool("web_search")
def web_search(query):
    """Search the web. A search that takes too long is tried once more."""
    return "\n".join(f"{result['title']}: {result['url']}" for result in find(query))


TOOLS = {tool.__name__: tool for tool in (bash, web_fetch, web_search)}

if __name__ == "__main__":
    if len(sys.argv) != 3 or sys.argv[1] not in TOOLS:
        sys.exit(__doc__)
    print(TOOLS[sys.argv[1]](sys.argv[2]))
