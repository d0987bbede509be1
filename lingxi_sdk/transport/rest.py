"""Lingxi's HTTP endpoints, for one account."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple
from urllib.parse import quote, urlsplit

from ..accounts.cookies import Cookie
from ..errors import LingxiError, UnknownError, bad_input, failure
from ..i18n import say
from ..log import log
from ..protocol.json_values import fields, json_or_text
from ..protocol.models import Model, parse_balance, parse_models
from ..protocol.signals import CODE_FIELDS, from_response, is_success_code
from .buffered_socket import too_large
from .connections import Connections, as_transport_error
from .settings import is_loopback

Tap = Callable[[str, str], object]
"""Called with a source ("sent", "frame", or an HTTP method and path) and the raw text."""

DEFAULT_BASE_URL = "https://lingxi.kdocs.cn"
OFFICE = "/api/aioffice/v1"
MAX_REPLY_BYTES = 32 * 2**20
CHUNK_BYTES = 2**16
SUCCESS_STATUSES = range(200, 300)


def checked_base_url(url: str) -> str:
    try:
        parts = urlsplit(url.strip(" \t\r\n\"'"))
        safe = parts.scheme == "https" or (parts.scheme == "http" and is_loopback(parts.hostname))
        extras = parts.username or parts.path.strip("/") or parts.query or parts.port == 0
        if safe and parts.hostname and not extras:
            return f"{parts.scheme}://{parts.netloc.lower()}"
    except ValueError:
        pass
    raise bad_input(
        f"base_url must be https:// and a host, such as {DEFAULT_BASE_URL}. Plain http would "
        "expose the cookie, so it works on loopback only.",
        f"base_url 应为 https:// 加主机名，如 {DEFAULT_BASE_URL}。明文 http 会泄露 Cookie，"
        "仅限本机地址使用。",
    )


class RestApi(NamedTuple):
    connections: Connections
    base_url: str
    cookie: Cookie
    tap: Tap | None = None

    def create_session(self) -> str:
        return self._text_field(self._call("POST", f"{OFFICE}/cowork/sessions", {}), "session_id")

    def models(self) -> list[Model]:
        return parse_models(self._call("GET", f"{OFFICE}/sessions/plans"))

    def balance(self) -> float | None:
        return parse_balance(self._call("GET", "/api/public/v1/credits/balance"))

    def account_name(self) -> str:
        profile = self._call("GET", "/api/public/v1/account/profile")
        return str(profile.get("name") or profile.get("nickname") or profile.get("id") or "")

    def list_files(self, session_id: str, folder: str) -> list[Any]:
        path = f"{OFFICE}/sandbox/sessions/{quote(session_id, '')}/files?path={quote(folder, '')}"
        items = self._call("GET", path, may_be_empty=True).get("items") or []
        if not isinstance(items, list):
            raise _lacks("items")
        return items

    def file_link(self, session_id: str, key: str) -> str:
        body = {"key": key, "session_id": session_id}
        return self._text_field(self._call("POST", f"{OFFICE}/sandbox/file/preview", body), "url")

    def socket_path(self, session_id: str) -> str:
        return f"{OFFICE}/cowork/sessions/{quote(session_id, '')}/sandbox/completions/ws"

    def refusal(self, status: int, headers: Mapping[str, str], body: bytes) -> LingxiError:
        reply = json_or_text(self.cookie.redact(body.decode("utf-8-sig", "replace")))
        return from_response(status, reply, headers.get("retry-after", ""))

    def report(self, source: str, raw: bytes) -> None:
        if self.tap:
            self.tap(source, self.cookie.redact(raw.decode(errors="replace")))

    @as_transport_error
    def _call(
        self, method: str, path: str, body: object = None, may_be_empty: bool = False
    ) -> dict[str, Any]:
        headers = {
            "Cookie": self.cookie.header,
            "Origin": self.base_url,
            "Referer": self.base_url + "/",
            "Accept": "application/json",
        }
        with self.connections.request(method, self.base_url + path, headers, body) as response:
            raw = _read_body(response.iter_content(CHUNK_BYTES))
        log.debug("%s %s: HTTP %d, %d bytes", method, path, response.status_code, len(raw))
        self.report(f"{method} {path}", raw)
        reply = fields(json_or_text(raw.decode("utf-8-sig", "replace")))
        # A failure can come with HTTP 200, so the body has to agree.
        codes = map(reply.get, CODE_FIELDS)
        if reply and response.status_code in SUCCESS_STATUSES and all(map(is_success_code, codes)):
            data = reply.get("data")
            if isinstance(data, dict) or (may_be_empty and not data):
                return fields(data)
        raise self.refusal(response.status_code, response.headers, raw)

    @staticmethod
    def _text_field(data: dict[str, Any], name: str) -> str:
        if not data.get(name):
            raise _lacks(name)
        return str(data[name])


def _read_body(chunks: Iterable[bytes]) -> bytes:
    body = bytearray()
    for chunk in chunks:
        body += chunk
        if len(body) > MAX_REPLY_BYTES:
            raise too_large(MAX_REPLY_BYTES)
    return bytes(body)


def _lacks(name: str) -> LingxiError:
    return failure(UnknownError, say(f"the reply has no {name}", f"响应中缺少 {name}"))
