"""A real HTTP and WebSocket server on loopback that plays scripts in Lingxi's place."""

import json
import math
import os
import posixpath
import socket
import socketserver
import ssl
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from .. import AccountState, Lingxi
from .handler import ENDPOINTS, REFUSALS, Handler
from .script import OUTPUT, Close, Script, Steps, flatten, frame
from .state import Reply, Seen, State


class StandIn:
    """Start it with `with`. Pass a server-side `tls` context for https and wss."""

    wps_sid = "stand-in-cookie"

    def __init__(self, tls: ssl.SSLContext | None = None) -> None:
        self._tls = tls
        self._state = State()
        self.prompts = self._state.prompts
        self.requests: list[Seen] = self._state.requests
        self.models = self._state.models
        self.close_codes = self._state.close_codes

    def __enter__(self) -> "StandIn":
        self._server = _Server(self._state, self._tls)
        self._thread = threading.Thread(
            target=self._server.accept_all, name="stand-in", daemon=True
        )
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._state.stopping.set()
        socket.create_connection(self._server.socket.getsockname()).close()  # Wakes accept().
        self._thread.join()
        self._server.hang_up()
        self._server.server_close()

    @property
    def base_url(self) -> str:
        """Set it to the address of a relay, and download links point to the relay too."""
        return self._state.base_url

    @base_url.setter
    def base_url(self, url: str) -> None:
        self._state.base_url = url

    @property
    def open_connections(self) -> int:
        return len(self._server.connections)

    def client(self, wps_sid: str | list[str] = wps_sid, **options: Any) -> Lingxi:
        """The real client, pointed here. Any cookie is accepted."""
        return Lingxi(wps_sid, base_url=self.base_url, **options)

    def script(
        self,
        *steps: Steps,
        files: Mapping[str, str | bytes] = {},
        credits: float = 1,
        repeat: bool = False,
        bare: bool = False,
    ) -> None:
        """Add the run for the next prompt or, with `repeat`, for every prompt that has no other.

        Unless `bare`, the steps go between run.start and run.end. A file with a relative name is
        in the output folder.
        """
        script = _script(steps, files, credits, bare)
        if repeat:
            self._state.responder = lambda prompt: script
        else:
            self._state.scripts.append(script)

    def respond(self, steps_for: Callable[[str], Steps], *, credits: float = 1) -> None:
        """Answer each prompt that has no script with the steps that `steps_for(text)` returns."""
        self._state.responder = lambda prompt: _script(steps_for(prompt), {}, credits, bare=False)

    def replay(self, transcript: str | os.PathLike[str]) -> None:
        """Script the run that `lingxi doctor --live --record` saved."""
        try:
            recorded = json.loads(Path(transcript).read_bytes())
            frames = [entry["data"] for entry in recorded["log"] if entry["source"] == "frame"]
            self.script(frames, files=recorded["files"], bare=True)
        except (ValueError, LookupError, TypeError) as error:
            raise ValueError(f"{transcript} is not a transcript: {error!r}") from None

    def refuse(
        self,
        endpoint: str,
        state: AccountState | str,
        *,
        times: float = math.inf,
        wps_sid: str | None = None,
    ) -> None:
        """Make an endpoint fail with the service's signal for `state`, for one cookie or all."""
        self.reply(endpoint, *REFUSALS[AccountState(state)], times=times, wps_sid=wps_sid)

    def reply(
        self,
        endpoint: str,
        status: int,
        body: Any = b"",
        headers: Mapping[str, str] = {},
        *,
        times: float = math.inf,
        wps_sid: str | None = None,
    ) -> None:
        """Answer in an endpoint's place, with bytes or JSON. Status 0 drops the connection."""
        reply = Reply(_checked(endpoint), status, body, dict(headers), times, wps_sid)
        self._state.replies.append(reply)

    def delay(self, endpoint: str, seconds: float) -> None:
        self._state.delays[_checked(endpoint)] = seconds


def _script(steps: Steps, files: Mapping[str, str | bytes], credits: float, bare: bool) -> Script:
    if not bare:
        start = [frame("user.input", group_id="g1"), frame("run.start", id="r1", group_id="g1")]
        end = frame("run.end", id="r1", credit_consumed=credits, session_credit_consumed=credits)
        steps = (start, steps, end)
    contents = {
        posixpath.join(OUTPUT, name): content.encode() if isinstance(content, str) else content
        for name, content in files.items()
    }
    return Script([*flatten(steps), Close()], contents)


def _checked(endpoint: str) -> str:
    if endpoint not in ENDPOINTS:
        raise ValueError(f"{endpoint!r} is none of the endpoints: {', '.join(ENDPOINTS)}")
    return endpoint


class _Server(socketserver.ThreadingTCPServer):
    request_queue_size = 1024

    def __init__(self, state: State, tls: ssl.SSLContext | None) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        state.base_url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_address[1]}"
        self.RequestHandlerClass = type("Handler", (Handler,), {"state": state})
        self.connections: set[socket.socket] = set()
        self._state = state
        self._tls = tls

    def accept_all(self) -> None:
        while not self._state.stopping.is_set():
            self.handle_request()

    def get_request(self) -> tuple[socket.socket, Any]:
        sock, address = self.socket.accept()
        if self._tls:
            sock = self._tls.wrap_socket(sock, server_side=True, do_handshake_on_connect=False)
        self.connections.add(sock)
        return sock, address

    def finish_request(self, request: Any, client_address: Any) -> None:
        with suppress(OSError):  # Clients leave at any moment.
            super().finish_request(request, client_address)

    def shutdown_request(self, request: Any) -> None:
        request.close()  # With no shutdown first, which would turn a scripted reset into an EOF.
        self.connections.discard(request)

    def hang_up(self) -> None:
        for sock in self.connections.copy():
            with suppress(OSError):
                socket.socket.shutdown(sock, socket.SHUT_RDWR)
