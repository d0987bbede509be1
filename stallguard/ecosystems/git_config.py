"""Ask git for the settings that a command runs with, and whether they hold credentials."""

import os
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

from stallguard.channels.context import Context

if TYPE_CHECKING:
    from pathlib import Path

NO_PROMPT = {"GIT_TERMINAL_PROMPT": "0", "GIT_ASKPASS": ""}

# These know no password. npm and others set one of them, only to keep git from asking.
_NO_ASKPASS = ("", "echo", "true", ":")
_DIALOG = r".*(git-|ssh-?|ssh-openbsd-)askpass[\w.-]*$"
# The terminal of VS Code has an askpass program, which answers with the editor's own login.
_EDITOR = "VSCODE_GIT_ASKPASS_MAIN"
_SENT_TO_SERVER = ("extraheader", "cookiefile", "sslcert")
# git's own limit on files that include each other.
_MAX_INCLUDE_DEPTH = 10


class GitConfig(NamedTuple):
    context: Context
    git: list[str]  # The program, with the command's own settings.
    entries: list[tuple[str, str]] | None  # None if git could not be asked.
    env: Mapping[str, str] = {}  # To set along with any change of the settings.

    @classmethod
    def of(cls, context: Context, clone: "Path | None" = None) -> "GitConfig":
        """`clone` is the folder of a repository that the command is about to make."""
        step, git = context.step, ["git"]
        for name, value, _ in step.arguments.options if step.tool == "git" else ():
            if value and name in ("-c", "--config"):
                git += ["-c", value]
            elif value and name in ("--config-env", "--git-dir", "--work-tree"):
                git.append(f"{name}={value}")
        for _ in range(_MAX_INCLUDE_DEPTH):
            listing = context.answer(
                [*git, "config", "-z", "--show-origin", "--list"], if_failed=""
            )
            fields = (listing or "").split("\0")
            entries = [entry.partition("\n")[::2] for entry in fields[1::2]]
            # A conditional include depends on the new repository, so git does not show it yet.
            pending = [
                setting
                for origin, (key, value) in zip(fields[::2], entries, strict=False)
                if clone and (setting := _include(context, origin, key, value, clone))
                if setting not in git
            ]
            if not pending:
                break
            git += [word for setting in pending for word in ("-c", setting)]
        return cls(context, git, None if listing is None else entries)

    def ask(self, *arguments: str) -> str:
        return (self.context.answer([*self.git, *arguments]) or "").strip()

    def values(self, pattern: str) -> list[str]:
        return [value for key, value in self.entries or () if re.fullmatch(pattern, key)]

    def http(self, url: str) -> dict[str, str]:
        """The `http.*` settings that apply to a URL, by the last part of their name."""
        if not self.values(r"http\..*"):
            return {}
        listing = self.ask("config", "-z", "--get-urlmatch", "http", url).split("\0")
        return dict(entry.removeprefix("http.").partition("\n")[::2] for entry in listing)

    def rewritten(self, url: str) -> str:
        """Where git really goes, after the user's insteadOf."""
        has_rules = self.values(r"url\..*\.insteadof")
        return (has_rules and self.ask("ls-remote", "--get-url", "--", url)) or url

    def has_credentials(self, url: str) -> bool:
        """Whether git would send a secret, or this command was given one."""
        context, http = self.context, self.http(url)
        if any(map(http.get, _SENT_TO_SERVER)) or "@" in url.split("/")[2]:
            return True
        askpass = context.variable("GIT_ASKPASS") or "".join(self.values(r"core\.askpass")[-1:])
        # Desktops and Git for Windows give everyone a dialog here, which has no password stored.
        askpass = askpass or re.sub(_DIALOG, "", context.variable("SSH_ASKPASS"))
        is_given = askpass not in _NO_ASKPASS and _EDITOR not in context.env
        if is_given or context.variable("GIT_SSL_CERT", "GIT_SSL_KEY"):
            return True
        return any(re.match(r"(?i)(--config-env=)?credential\..*helper=.", w) for w in self.git)

    def has_stored_login(self, url: str) -> bool:
        if _EDITOR in self.context.env:
            return True
        has_names = self.values(r"credential\..*username")
        if has_names and self.ask("config", "--get-urlmatch", "credential.username", url):
            return True
        # Many systems have a helper set up for everyone. It counts only if it knows this host.
        if not any(self.values(r"credential\..*helper")):
            return False
        quiet = {**NO_PROMPT, "GCM_INTERACTIVE": "never"}
        asking = [*self.git, "credential", "fill"]
        return self.context.answer(asking, quiet, f"url={url}\n\n", if_failed="") != ""


def _include(context: Context, origin: str, key: str, path: str, clone: "Path") -> str | None:
    """For an includeIf that may come to apply, the setting that includes its file now."""
    from fnmatch import fnmatch

    if not (found := re.fullmatch(r"includeif\.(.*)\.path", key)):
        return None
    folder = os.path.dirname(context.cwd / origin.removeprefix("file:"))
    kind, _, pattern = found[1].partition(":")
    if kind.startswith("gitdir"):
        place = _resolved(context, folder, pattern) if pattern[:1] in "~." else pattern
        # This matches more than git does, which can only cost a mirror.
        loose = "*" + place.replace("\\", "/").replace("**/", "*").strip("/").lower() + "*"
        names = (each.as_posix().lower() + "/.git" for each in (clone, clone.resolve()))
        if not any(fnmatch(name, loose) for name in names):
            return None
    return f"include.path={_resolved(context, folder, path)}"


def _resolved(context: Context, folder: str, path: str) -> str:
    full = context.paths(path)[0] if path.startswith("~") else os.path.join(folder, path)
    return os.path.normpath(full)
