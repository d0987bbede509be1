"""Apply the tables to one command."""

from collections.abc import Mapping, Sequence

from stallguard.channels.arguments import Arguments, split
from stallguard.channels.hosts import URL, host_of, scheme_of
from stallguard.channels.step import Role, Step
from stallguard.channels.tables import TOOLS
from stallguard.channels.tool import Pattern, Tool, Verdict
from stallguard.channels.wrappers import FEEDERS, find_program, name_of
from stallguard.redact import mask

MAX_LAUNCHERS = 8  # As in `uv run poetry run pip install`.

_ROLES = {
    "downloads": Role.DOWNLOAD,
    "runs": Role.DOWNLOAD,
    "builds": Role.BUILD,
    "launches": Role.BUILD,
    "writes": Role.PROTECTED,
    "local": Role.OTHER,
}
_CMDLET_SIGNS = {"-uri", "-outfile", "-method", "-body", "-infile", "-usebasicparsing", "-useb"}


def identify(argv: Sequence[str], env: Mapping[str, str] | None = None) -> Step:
    """What one command does, given its words and the variables set for it."""
    if argv and argv[0].startswith("npm ") and not any(argv[1:]):
        argv = argv[0].split()  # A running npm writes its title over its arguments.
    return _identify(tuple(argv), 0, env or {}, 0) if argv else Step(Role.OTHER, "")


def download_verbs() -> dict[str, frozenset[str] | None]:
    """For each program that can download, the phrases of which such a call has at least one.

    In a phrase, a lone dash stands for some option. An empty one means that the program needs no
    verb, and None that any call may be a download.
    """
    verbs: dict[str, frozenset[str] | None] = {}
    for name, (_, tool) in TOOLS.items():
        fetching = [p for p in tool.patterns if _ROLES[p.column] in (Role.DOWNLOAD, Role.BUILD)]
        if fetching and tool.style != "cmdlet":
            is_open = any(pattern.words[:1] == ("*",) for pattern in fetching)
            phrases = (f"{pattern.verb} {'-' * bool(pattern.options)}" for pattern in fetching)
            verbs[name] = None if is_open else frozenset(map(str.strip, phrases))
    return verbs


def _identify(argv: tuple[str, ...], first: int, env: Mapping[str, str], depth: int) -> Step:
    name, at, start, assigned = find_program(argv, first, TOOLS)
    env = {**env, **assigned} if assigned else env
    if name in ("curl", "wget") and not _CMDLET_SIGNS.isdisjoint(map(str.lower, argv[start:])):
        name = "invoke-webrequest"  # Windows PowerShell has both as aliases of it.
    if name not in TOOLS:
        return Step(Role.OTHER, name, wrapped=at > 0, argv=argv, env=env, program=at, start=start)

    channel, tool = TOOLS[name]
    fed = any(name_of(word) in FEEDERS for word in argv[:at])
    arguments = split((*argv, "$input") if fed else argv, start, tool.valued_options, tool.style)
    if arguments.operands and arguments.operands[0].startswith("+"):
        arguments = arguments.after(1)  # A toolchain, as in `cargo +nightly`.
    pattern, arguments = _match(tool, arguments)
    arguments = arguments.after(len(pattern.words) - (pattern.words[-1:] == ("*",)))
    verdict = Verdict(_ROLES[pattern.column], pattern.verb, pattern.column == "runs")
    if _stays_offline(tool, arguments, env):
        verdict = Verdict(Role.OTHER, verdict.verb)
    elif tool.refine and verdict.role is not Role.OTHER:
        verdict = tool.refine(verdict, arguments)

    if pattern.column == "launches" and not verdict.runs and depth < MAX_LAUNCHERS:
        for position in arguments.positions[-1:]:
            if position < len(argv):
                inner = _identify(argv, position, env, depth + 1)
                if inner.role in (Role.DOWNLOAD, Role.PROTECTED):
                    return inner

    url = target = None
    if verdict.role in (Role.DOWNLOAD, Role.BUILD):
        url = verdict.url or _named_source(tool, arguments, env)
        own = [word for word in arguments.operands if word != "$input"]
        target = mask(verdict.url or " ".join(own) or url or "") or None
    return Step(
        role=verdict.role,
        tool=name,
        verb=verdict.verb,
        channel=channel if verdict.role is not Role.OTHER else None,
        host=url and host_of(url),
        target=None if target == "$input" else target,
        runs=verdict.runs,
        wrapped=at > 0,
        argv=argv,
        env=env,
        program=at,
        start=start,
        arguments=arguments,
        url=url,
    )


def _match(tool: Tool, arguments: Arguments) -> tuple[Pattern, Arguments]:
    """The pattern that fits, and those of the arguments that are the tool's own."""
    for pattern in tool.patterns:
        if pattern.fits(arguments):
            own = arguments
            if pattern.column in ("runs", "launches") and pattern.words:
                # They end with the name of the program to run: the first operand after the verb,
                # or in `rustup run TOOLCHAIN` the one after that.
                skips = pattern.column == "launches" and pattern.words[1:] == ("*",)
                own = arguments.up_to(len(pattern.verb.split()) + skips + 1)
            if not pattern.options or own.has(*pattern.options):
                return pattern, own
    return Pattern((), (), "local"), arguments


def _stays_offline(tool: Tool, arguments: Arguments, env: Mapping[str, str]) -> bool:
    idle = {"--help", "--version", *tool.idle.split()}
    if arguments.has(*idle - tool.valued_options):
        return True
    for setting in tool.offline.split():
        name, _, value = setting.partition("=")
        if _variable(env, name).lower() in ((value,) if value else ("1", "true", "yes", "on")):
            return True
    return False


def _named_source(tool: Tool, arguments: Arguments, env: Mapping[str, str]) -> str | None:
    """The first URL among the source's options and variables, the operands and further sources."""
    named = [
        *reversed(arguments.values(*tool.source.split())),
        *(_variable(env, name) for name in tool.source.split() if not name.startswith("-")),
        *arguments.operands,
        *arguments.values(*tool.extra.split(), "-e", "-r", "--editable", "--from", "--spec"),
    ]
    for text in named:
        if (match := URL.search(text)) and scheme_of(match[0]) != "file":
            return match[0]
        if text.startswith("git@"):
            return text
    return None


def _variable(env: Mapping[str, str], name: str) -> str:
    """npm reads its variables in either case, and Windows keeps all in upper case."""
    return env.get(name) or env.get(name.upper()) or ""
