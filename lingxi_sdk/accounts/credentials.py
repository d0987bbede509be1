"""The secrets that are kept between runs, in files that only their owner can read."""

import json
import os
import secrets
import tempfile
from collections.abc import Iterable
from pathlib import Path

from ..disk import retry_while_locked
from ..errors import bad_input
from ..protocol.json_values import fields
from .cookies import parse_cookies

FORMAT_VERSION = 1
LOGIN, GATEWAY = "login.json", "gateway.json"


def stored_login() -> list[str]:
    """The cookies that `lingxi login` stored."""
    return _load(LOGIN, "wps_sid")


def store_login(wps_sid: str | Iterable[str]) -> Path:
    """Store these cookies in place of the earlier ones."""
    return _save(LOGIN, "wps_sid", [cookie.value for cookie in parse_cookies(wps_sid)])


def forget_login() -> None:
    config_path(LOGIN).unlink(missing_ok=True)


def gateway_key() -> str:
    """The gateway's stored API key, made on first use."""
    if not _load(GATEWAY, "api_keys"):
        _save(GATEWAY, "api_keys", ["lx-" + secrets.token_urlsafe(24)])
    return _load(GATEWAY, "api_keys")[0]


def config_path(name: str) -> Path:
    """Where the SDK keeps the file `name` for this user."""
    from platformdirs import user_config_dir  # Scripts that pass their cookie never need it.

    return Path(os.environ.get("LINGXI_CONFIG_DIR") or user_config_dir("lingxi", False)) / name


def _load(name: str, key: str) -> list[str]:
    path = config_path(name)
    try:
        document = fields(json.loads(path.read_bytes()))
    except FileNotFoundError:
        return []
    except (OSError, ValueError, RecursionError):
        document = {}  # The parser's error is dropped, because it holds the secret.
    values = document.get(key)
    if isinstance(values, list) and all(isinstance(value, str) for value in values):
        return values
    raise bad_input(
        f'{path} is not readable JSON with a list of strings under "{key}". Fix or delete it.',
        f'{path} 不是可读的 JSON，或 "{key}" 不是字符串列表。请修正或删除该文件。',
    )


def _save(name: str, key: str, values: list[str]) -> Path:
    path = config_path(name)
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    descriptor, draft = tempfile.mkstemp(dir=path.parent)  # Made with mode 600.
    try:
        with open(descriptor, "w", encoding="utf-8") as file:
            json.dump({"version": FORMAT_VERSION, key: values}, file, indent=2)
        retry_while_locked(os.replace, Path(draft), path)
    finally:
        Path(draft).unlink(missing_ok=True)
    return path
