"""The waitress server that runs the gateway."""

import socket
from typing import Any

import waitress.server
from flask import Flask

from .app import MAX_BODY_BYTES, MAX_STREAMS

SPARE_THREADS = 8
"""With these, a gateway at its limit of streams can still refuse a request at once."""
MIN_CONNECTIONS = 500
"""Clients keep idle connections open, and waitress counts those too."""
WAITRESS_BODY_BYTES = 8 * MAX_BODY_BYTES
"""Above our own limit, so that a large body gets our JSON error and not waitress's plain text."""


def create_server(
    app: Flask, port: int, max_streams: int = MAX_STREAMS, host: str = "127.0.0.1"
) -> Any:
    """A waitress server that is listening, but not yet running."""
    # We bind the socket ourselves. waitress sets SO_REUSEADDR first, and on Windows that lets a
    # second gateway take a port that is in use.
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    return waitress.server.create_server(
        app,
        sockets=[socket.create_server((host, port), family=family)],
        threads=max_streams + SPARE_THREADS,
        connection_limit=max(MIN_CONNECTIONS, 2 * max_streams),
        channel_request_lookahead=1,  # Lets waitress see that a client has left.
        max_request_body_size=WAITRESS_BODY_BYTES,
        asyncore_use_poll=True,  # select() cannot watch this many sockets.
    )
