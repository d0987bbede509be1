"""The stand-in's endpoints."""

import json
import re
from collections.abc import Mapping
from http.server import BaseHTTPRequestHandler
from typing import Any
from urllib.parse import parse_qs, quote, unquote, urlsplit

from .player import Player
from .script import Close, error
from .state import Seen, State

OFFICE = "/api/aioffice/v1"
ENDPOINTS = {
    "session": f"POST {OFFICE}/cowork/sessions",
    "socket": f"GET {OFFICE}/cowork/sessions/(?P<id>[^/]+)/sandbox/completions/ws",
    "models": f"GET {OFFICE}/sessions/plans",
    "balance": "GET /api/public/v1/credits/balance",
    "account": "GET /api/public/v1/account/profile",
    "list": f"GET {OFFICE}/sandbox/sessions/(?P<id>[^/]+)/files",
    "link": f"POST {OFFICE}/sandbox/file/preview",
    "download": "GET /storage/(?P<id>[^/]+)/(?P<name>.+)",
}
REFUSALS: dict[str, tuple[int, Any]] = {
    "session_dead": (401, {"result": "UserUnauthorized", "v7code": 401020001}),
    "rate_limit": (429, {"result": "TooManyRequests"}),
    "quota": (402, {"result": "InsufficientCredits"}),
    "unavailable": (404, {"result": "SQLNoRows"}),
    "transport": (0, None),
    "no_such_model": (200, {"result": "Failed", "hint": "指定模型暂不可用"}),
    "bad_request": (400, {"result": "InvalidArgument"}),
    "unknown": (500, {"result": "InternalError"}),
}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    state: State

    def do_GET(self) -> None:
        length = int(self.headers.get("Content-Length", 0))
        if len(body := self.rfile.read(length)) < length:
            raise ConnectionResetError("the client left")
        target = f"{self.command} {urlsplit(self.path).path}"
        for endpoint, pattern in ENDPOINTS.items():
            if match := re.fullmatch(pattern, target):
                names = {key: unquote(value) for key, value in match.groupdict().items()}
                return self._serve(endpoint, names | (json.loads(body) if body else {}))
        return self._reply(*REFUSALS["unavailable"])

    do_POST = do_GET

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def _serve(self, endpoint: str, given: dict[str, str]) -> None:
        state, headers = self.state, {k.lower(): v for k, v in self.headers.items()}
        state.requests.append(Seen(endpoint, self.path, headers))
        state.stopping.wait(state.delays.get(endpoint, 0))
        wps_sid = headers.get("cookie", "").removeprefix("wps_sid=")
        session_id = given.get("id") or given.get("session_id") or ""
        owner, script = state.sessions.get(session_id, (None, None))
        files = script.files if script else {}
        if canned := state.canned(endpoint, wps_sid):
            self._reply(canned.status, canned.body, canned.headers)
        elif endpoint == "download" and given["name"] in files:
            self._reply(200, files[given["name"]])
        elif not wps_sid:
            self._reply(*REFUSALS["session_dead"])
        elif session_id and owner != wps_sid:
            self._reply(*REFUSALS["unavailable"])
        elif endpoint == "socket":
            self._play(session_id)
        else:
            data = self._data(endpoint, wps_sid, given, files)
            self._reply(200, {"data": data, "result": "ok", "v7code": 0})

    def _data(
        self, endpoint: str, wps_sid: str, given: dict[str, str], files: Mapping[str, bytes]
    ) -> dict[str, Any]:
        match endpoint:
            case "session":
                return {"session_id": self.state.new_session(wps_sid)}
            case "models":
                return {"plans": [], "models": self.state.models}
            case "balance":
                return {"enabled": True, "total_balance": 500}
            case "list":
                folder = parse_qs(urlsplit(self.path).query)["path"][0].rstrip("/") + "/"
                return {"items": _listing(folder, files)}
            case "link":
                name = quote(given["key"], safe="")
                signed = f"/storage/{given['session_id']}/{name}?Signature=stand-in-signature"
                return {"url": self.state.base_url + signed}
        return {"id": 1, "name": "Stand-in"}

    def _play(self, session_id: str) -> None:
        self.close_connection = True
        player = Player(self.connection, self.path, self.headers.items(), self.state.close_codes)
        script = self.state.next_script(session_id, player.receive()["data"]["agent_input"])
        unscripted = error("the stand-in has no script left: call script() before asking")
        player.play(script.steps if script else [unscripted, Close()])

    def _reply(self, status: int, body: Any, headers: Mapping[str, str] = {}) -> None:
        if not status:
            self.close_connection = True
            return
        content = body if isinstance(body, bytes) else json.dumps(body, ensure_ascii=False).encode()
        length = {} if "Transfer-Encoding" in headers else {"Content-Length": str(len(content))}
        self.send_response(status)
        for name, value in (length | dict(headers)).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)


def _listing(folder: str, files: Mapping[str, bytes]) -> list[dict[str, Any]]:
    """One level only, so a client has to ask again for each folder."""
    items: dict[str, dict[str, Any]] = {}
    for path, content in files.items():
        if path.startswith(folder):
            name, slash, _ = path.removeprefix(folder).partition("/")
            kind = {"type": "dir"} if slash else {"type": "file", "size": len(content)}
            items[name + slash] = {"name": name, "key": folder + name + slash, **kind}
    return list(items.values())
