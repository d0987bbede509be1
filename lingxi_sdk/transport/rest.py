"""Lingxi's HTTP endpoints, for one account."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, urlsplit

from ..accounts.cookies import Cookie
from ..errors import BadRequestError, LingxiError, UnknownError, failure, from_signal
from ..i18n import say
from ..protocol.decoder import json_or_text
from ..protocol.models import Model, parse_balance, parse_models
from .connections import Line, as_transport_error, is_loopback

Tap = Callable[[str, str], object]
"""Called with a source ("sent", "frame", or an HTTP method and path) and the raw text."""

DEFAULT_BASE_URL = "https://lingxi.kdocs.cn"
OFFICE = "/api/aioffice/v1"
MAX_REPLY_BYTES = 32 * 2**20
SUCCESS_MARKS = (None, "", 0, "0", 200, "ok", "Success")


def checked_base_url(url: str) -> str:
    try:
        parts = urlsplit(url.strip(" \t\r\n\"'"))
        safe = parts.scheme == "https" or (parts.scheme == "http" and is_loopback(parts.hostname))
        extras = parts.username or parts.path.strip("/") or parts.query or parts.port == 0
        if safe and parts.hostname and not extras:
            return f"{parts.scheme}://{parts.netloc.lower()}"
    except ValueError:
        pass
    raise BadRequestError(
        say(
            f"base_url is https:// and a host, such as {DEFAULT_BASE_URL}. Plain http would "
            "expose the cookie, so it works on loopback only.",
            f"base_url 应为 https:// 加主机名，如 {DEFAULT_BASE_URL}。明文 http 会泄露 Cookie，"
            "仅限本机地址使用。",
        )
    )


@dataclass(frozen=True)
class Api:
    line: Line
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
        data = self._call("GET", path)
        if "items" not in data or not isinstance(data["items"], list | None):
            raise _lacks("items")
        return data["items"] or []

    def file_link(self, session_id: str, key: str) -> str:
        body = {"key": key, "session_id": session_id}
        return self._text_field(self._call("POST", f"{OFFICE}/sandbox/file/preview", body), "url")

    def socket_path(self, session_id: str) -> str:
        return f"{OFFICE}/cowork/sessions/{quote(session_id, '')}/sandbox/completions/ws"

    def refusal(self, status: int, headers: Mapping[str, str], body: bytes) -> LingxiError:
        reply = json_or_text(self.cookie.redact(body.decode(errors="replace")))
        return from_signal(f"HTTP {status}", reply, status, headers.get("retry-after", ""))

    def report(self, source: str, raw: bytes) -> None:
        if self.tap:
            self.tap(source, self.cookie.redact(raw.decode(errors="replace")))

    @as_transport_error
    def _call(self, method: str, path: str, body: object = None) -> dict[str, Any]:
        with self.line.request(
            method,
            self.base_url + path,
            json=body,
            allow_redirects=False,  # A redirect could take the cookie to another host.
            headers={
                "Cookie": self.cookie.header,
                "Origin": self.base_url,
                "Referer": self.base_url + "/",
                "Accept": "application/json",
            },
        ) as response:
            raw = bytearray()
            for chunk in response.iter_content(2**16):
                raw += chunk
                if len(raw) > MAX_REPLY_BYTES:
                    limit = f"{MAX_REPLY_BYTES:,}"
                    raise failure(
                        UnknownError, say(f"a reply over {limit} bytes", f"响应超过 {limit} 字节")
                    )
        self.report(f"{method} {path}", bytes(raw))
        match json_or_text(raw.decode("utf-8-sig", "replace")):
            case {"data": dict(data), **marks} if response.status_code // 100 == 2 and all(
                marks.get(name) in SUCCESS_MARKS for name in ("result", "code", "v7code", "error")
            ):
                return data
        raise self.refusal(response.status_code, response.headers, bytes(raw))

    @staticmethod
    def _text_field(data: dict[str, Any], name: str) -> str:
        if not data.get(name):
            raise _lacks(name)
        return str(data[name])


def _lacks(name: str) -> LingxiError:
    return failure(UnknownError, say(f"the reply has no {name}", f"响应中缺少 {name}"))
