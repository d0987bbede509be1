"""Rules and texts that several channels share."""

import os
import re
from collections.abc import Callable

from stallguard.channels.context import Context
from stallguard.channels.source import Source, variables
from stallguard.channels.spec import Intent, Syntax, Upstream
from stallguard.parsing.arguments import Arguments
from stallguard.parsing.hosts import is_path, scheme_of
from stallguard.parsing.step import Role, Step

BINARIES = "https://cdn.npmmirror.com/binaries"
# The universities' mirror sites. They all lay out their copies in the same way.
_CAMPUSES = """mirrors.tuna.tsinghua.edu.cn mirrors.ustc.edu.cn mirrors.bfsu.edu.cn
    mirror.nju.edu.cn mirrors.nju.edu.cn mirrors.pku.edu.cn mirror.sjtu.edu.cn
    mirrors.sjtug.sjtu.edu.cn mirrors.zju.edu.cn mirrors.cernet.edu.cn"""

_ARCHIVE = r"\.(whl|tgz|tar\.\w+|zip|deb|rpm|apk|gem|conda)(\[[\w,]+\])?$"


def on_campuses(folder: str) -> tuple[str, ...]:
    return tuple(f"https://{site}/{folder}" for site in _CAMPUSES.split())


def packages(intent: Intent, arguments: Arguments) -> Intent:
    """Installing files that are already here needs the network only if they have dependencies."""
    wanted = [*arguments.operands, *arguments.values("-e", "--editable", "-r", "--requirement")]
    if intent.role is not Role.DOWNLOAD or any("://" in name for name in wanted):
        return intent
    if arguments.has("--no-index"):
        linked = any(map(scheme_of, arguments.values("-f", "--find-links")))
        return intent if linked else Intent(Role.OTHER)
    alone = arguments.has("--no-deps") and not arguments.has("-r", "--requirement")
    if wanted and all(re.search(_ARCHIVE, name) or (alone and is_path(name)) for name in wanted):
        return intent._replace(role=Role.BUILD)
    return intent


def needed_by(verbs: str, files: str) -> Callable[[Step], str]:
    """For `Tool.needs`. The verbs are separated by commas."""
    return lambda step: files if step.verb in verbs.split(", ") else ""


def runner(syntax: Syntax, runs: str, launches: str = "") -> Syntax:
    """The syntax of a tool's companion that only runs programs, as npx is npm's."""
    return syntax._replace(
        downloads="", builds="", writes="", local="", runs=runs, launches=launches
    )


def configured(context: Context, upstream: Upstream, name: str = "") -> Source:
    """The source of an installer that reads its mirror from the upstream's variables."""
    templates = list(upstream.variables)
    names = [template.partition("=")[0] for template in templates[:1]]
    # A line in .npmrc reaches an install script under this name, and is the stronger of the two.
    for each in [f"npm_config_{each.lower()}" for each in names]:
        if context.variable(each):
            templates.append(templates[0].replace(names[0], each))
            names.insert(0, each)
    url = context.variable(*names).partition("/$")[0].rstrip("/") or upstream.public[0]
    return Source(upstream.key, (url,), variables(*templates), name=name)


def no_netrc(context: Context) -> dict[str, str]:
    """The variables that hide .netrc from a tool, if there is one to hide."""
    return {"NETRC": os.devnull} if context.netrc() else {}


def proxy_layouts(mirror: str, url: str) -> list[str]:
    """A proxy takes either the whole URL or only its path, and its address does not say which."""
    base = mirror.rstrip("/")
    if "{" in mirror:
        return [mirror]
    if base.endswith(f"/{url.split('/')[2]}"):
        return [f"{base}/{{path}}"]
    return [f"{base}/{{url}}", f"{base}/{{path}}"]
