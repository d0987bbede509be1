"""Lingxi's HTTP endpoints, for one account."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import quote, urlsplit

from ..accounts.cookies import Cookie
from ..errors import LingxiError, UnknownError, bad_input, failure
from ..i18n import say
from ..log import log
from ..protocol.json_values import fields, json_or_text
from ..protocol.models import Model, parse_balance, parse_models
from ..protocol.signals import CODE_FIELDS, from_response, is_success_code
from .settings import is_loopback

if TYPE_CHECKING:
    from .connections import Connections

Tap = Callable[[str, str], object]
"""Called with a source ("sent", "frame", or an HTTP method and path) and the raw text."""

DEFAULT_BASE_URL = "https://lingxi.kdocs.cn"
OFFICE = "/api/aioffice/v1"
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


class Reply(NamedTuple):
    status: int
    headers: Mapping[str, str]
    body: bytes


class RestApi(NamedTuple):
    connections: "Connections"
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

    def refusal(self, reply: Reply) -> LingxiError:
        content = json_or_text(self.cookie.redact(reply.body.decode("utf-8-sig", "replace")))
        return from_response(reply.status, content, reply.headers.get("retry-after", ""))

    def report(self, source: str, raw: bytes) -> None:
        if self.tap:
            self.tap(source, self.cookie.redact(raw.decode(errors="replace")))

    def _call(
        self, method: str, path: str, body: object = None, may_be_empty: bool = False
    ) -> dict[str, Any]:
        headers = {
            "Cookie": self.cookie.header,
            "Origin": self.base_url,
            "Referer": self.base_url + "/",
            "Accept": "application/json",
        }
        reply = self.connections.call(method, self.base_url + path, headers, body)
        log.debug("%s %s: HTTP %d, %d bytes", method, path, reply.status, len(reply.body))
        self.report(f"{method} {path}", reply.body)
        content = fields(json_or_text(reply.body.decode("utf-8-sig", "replace")))
        # A failure can come with HTTP 200, so the body has to agree.
        codes = map(content.get, CODE_FIELDS)
        if content and reply.status in SUCCESS_STATUSES and all(map(is_success_code, codes)):
            data = content.get("data")
            if isinstance(data, dict) or (may_be_empty and not data):
                return fields(data)
        raise self.refusal(reply)

    @staticmethod
    def _text_field(data: dict[str, Any], name: str) -> str:
        if not data.get(name):
            raise _lacks(name)
        return str(data[name])


def _lacks(name: str) -> LingxiError:
    return failure(UnknownError, say(f"the reply has no {name}", f"响应中缺少 {name}"))
