"""Ask git which repository a step reads, and whether it has credentials for it. No network."""

import re
import subprocess
from collections.abc import Mapping
from pathlib import Path

from stallguard.channels import Step
from stallguard.channels.hosts import host_of, scheme_of
from stallguard.mirrors import Source

_SECONDS = 2


def source_of(step: Step, cwd: Path, env: Mapping[str, str]) -> Source:
    if step.tool == "gh":  # It signs every request.
        return Source("git", known=False)
    own = step.arguments.values("-c") if step.tool == "git" else []
    options = [word for setting in own for word in ("-c", setting)]
    for folder in step.arguments.values("-C"):
        # A running git has gone there already.
        cwd = cwd / folder if (cwd / folder).is_dir() else cwd
    listing = _ask([*options, "config", "-z", "--list"], cwd, env)
    entries = [entry.partition("\n")[::2] for entry in (listing or "").split("\0")]

    def values(pattern: str) -> list[str]:
        return [value for key, value in entries if re.fullmatch(pattern, key)]

    if step.url:  # A requirement has more around it: git+https://host/name@branch#egg=name.
        urls = [re.sub(r"^git\+(.*?)([@#][^/]*)?$", r"\1", step.url)]
    elif step.verb.startswith("submodule"):
        urls = values(r"submodule\..*\.url")
    elif step.verb == "remote update" or step.arguments.has("--all", "--multiple"):
        urls = values(r"remote\..*\.url")
    else:
        remote = _ask(["ls-remote", "--get-url", *step.arguments.operands[:1]], cwd, env)
        urls = (remote or "").split()
    # The user's own insteadOf takes the address elsewhere, and would compete with ours.
    rewrites = [(key[4:-10], value) for key, value in entries if key.endswith(".insteadof")]
    rewritten = any(url.startswith(pair) for url in urls for pair in rewrites)
    plain = all(scheme_of(url) in ("http", "https") for url in urls)
    hosts = "|".join(re.escape(host_of(url) or "") for url in urls)
    sent = values(rf"http\.(?:.*(?:{hosts}).*\.)?(?:extraheader|cookiefile|sslcert)")
    known = listing is not None and plain and len(set(map(host_of, urls))) == 1 and not rewritten
    return Source("git", tuple(urls), credentials=any(sent), known=known)


def has_login(url: str, cwd: Path, env: Mapping[str, str]) -> bool:
    """Whether git has a stored login for the host, so that the repository may be private."""
    quiet = {"GIT_TERMINAL_PROMPT": "0", "GIT_ASKPASS": "", "GCM_INTERACTIVE": "never"}
    return _ask(["credential", "fill"], cwd, {**env, **quiet}, f"url={url}\n\n") != ""


def _ask(arguments: list[str], cwd: Path, env: Mapping[str, str], stdin: str = "") -> str | None:
    """Its output; empty if it fails, None if it cannot be asked."""
    try:
        done = subprocess.run(
            ["git", *arguments],
            cwd=cwd,
            env=env,
            input=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            encoding="utf-8",
            errors="replace",
            timeout=_SECONDS,
        )
    except (OSError, ValueError, subprocess.TimeoutExpired):
        return None
    return "" if done.returncode else done.stdout
