"""conda, mamba and micromamba."""

import itertools
import json
import re
from typing import Any

from stallguard.channels.common import on_campuses, packages
from stallguard.channels.context import Context
from stallguard.channels.learned import Learned
from stallguard.channels.search import grouped
from stallguard.channels.source import Mirror, Source, Switch, edited, given_words
from stallguard.channels.spec import Channel, Syntax, Tool, Upstream, always, only_downloads

_DEFAULTS = tuple(f"https://repo.anaconda.com/pkgs/{name}" for name in ("main", "r", "msys2"))
# Any other channel on the same host may be private.
_COMMUNITY = ("conda-forge", "bioconda", "pytorch", "msys2")


def _community(context: Context) -> list[str]:
    """These channels, on the host to which a channel's name refers by default."""
    of_mamba = ("config", "list", "channel_alias", "--all", "--no-rc", "--no-env")
    questions: dict[str, tuple[str, ...]] = {"micromamba": of_mamba, "mamba": of_mamba}
    questions["conda"] = ("config", "--describe", "channel_alias")
    answers = (context.answer([tool, *words]) or "" for tool, words in questions.items())
    hosts = (host for each in answers for host in re.findall(r"channel_alias: (https://\S+)", each))
    return [f"{host}/{name}" for host in itertools.islice(hosts, 1) for name in _COMMUNITY]


def _folder(url: str) -> str:
    return f"{'pkgs' if url in _DEFAULTS else 'cloud'}/{url.rpartition('/')[2]}"


def _layouts(mirror: str, url: str) -> list[str]:
    """A user's mirror is the root of many channels, or else one channel."""
    if "{" in mirror:
        return [mirror]
    return [f"{mirror.rstrip('/')}/{{path}}", *([] if mirror in ANACONDA.mirrors else [mirror])]


_PUBLIC = Learned(_community, *_DEFAULTS)
ANACONDA: Upstream = Upstream(
    "conda",
    public=_PUBLIC,
    folder_of=_folder,
    pattern="conda",
    mirrors=(
        "https://mirrors.tuna.tsinghua.edu.cn/anaconda",
        "https://mirrors.bfsu.edu.cn/anaconda",
        "https://mirrors.ustc.edu.cn/anaconda",
    ),
    known_mirrors=(*on_campuses("anaconda"), "https://mirrors.aliyun.com/anaconda"),
    layouts=_layouts,
    sample="noarch/repodata.json",
)

_KEYS = ("channels", "default_channels", "channel_alias", "custom_channels", "channel_settings")
_FILES = ("$CONDARC", "$CONDA_PREFIX/.condarc", "~/.mambarc", "~/.condarc", "~/.conda/.condarc")


def _settings(context: Context) -> dict[str, Any] | None:
    """None if it is not installed, and there are files that it would have read."""
    step = context.step
    if step.tool == "conda":
        answer = context.ask("config", "--json", "--show", *_KEYS)
    else:
        options = given_words(step, "--no-rc", "--no-env", "--rc-file")
        answer = context.ask("config", "list", "--json", *options)
    try:
        return dict(json.loads(answer or ""))
    except ValueError:
        return None if context.texts(*_FILES) else {}


def _url(channel: Any, name: str = "") -> str:
    """conda prints a channel as an object, and mamba as text."""
    if isinstance(channel, str):
        return f"{channel.rstrip('/')}/{name}".rstrip("/")
    # Only the fact that there is a login matters.
    login = "user:password@" if channel["auth"] or channel["token"] else ""
    return f"{channel['scheme']}://{login}{channel['location']}/{channel['name'] or name}"


def _resolve(name: str, settings: dict[str, Any], is_windows: bool) -> list[str]:
    if "://" in name:
        return [name.rstrip("/")]
    if name == "defaults":
        usual = _DEFAULTS if is_windows else _DEFAULTS[:-1]
        return list(map(_url, settings.get("default_channels") or usual))
    place = settings.get("custom_channels", {}).get(name) or settings.get("channel_alias")
    return [_url(place or _PUBLIC[0].rpartition("/")[0], name)]


def _files(context: Context) -> str:
    """The environment files that the step reads."""
    named = context.step.arguments.values("-f", "--file")
    if context.step.verb.startswith("env"):
        named = named or ["environment.yml"]
    return "\n".join(map(context.read, named))


def _pinned(context: Context) -> list[str]:
    """Channels that a package or an environment file names. No option overrides these."""
    files = _files(context)
    lists = re.findall(r"(?m)^channels:(.*(?:\n[ \t-].*)*)", re.sub(r"#.*", "", files))
    listed = re.findall(r"""(?<![^\s,\["'])\w[^\s,\]"']*""", " ".join(lists))
    specs = "\n".join([*context.step.arguments.operands, files])
    return [*listed, *re.findall(r"([\w:/.-]*\w)::", specs)]


def _sources(context: Context) -> list[Source]:
    step = context.step
    _PUBLIC.learn(context)
    if (settings := _settings(context)) is None or "@EXPLICIT" in _files(context):
        return []
    names = [*step.arguments.values("-c", "--channel"), *_pinned(context)]
    if not step.arguments.has("--override-channels"):
        names += [n for n in settings.get("channels", []) if "nodefaults" not in names]
    names = [name for name in names if name != "nodefaults"]
    names = names or ["defaults" if step.tool == "conda" else "conda-forge"]
    is_windows = "SYSTEMROOT" in context.env
    urls = tuple(dict.fromkeys(u for name in names for u in _resolve(name, settings, is_windows)))

    def form(context: Context, source: Source, mirror: Mirror) -> Switch | None:
        if "{" not in mirror.layout and len(source.urls) > 1:  # This mirror is a single channel.
            return None
        if step.verb.startswith("env") or _pinned(context):
            return _by_variables(context, source, mirror, settings)
        channels = [word for url in urls for word in ("-c", mirror.of(url))]
        without = "-c --channel --override-channels"
        return Switch(edited(step, last=["--override-channels", *channels], without=without))

    has_login = bool(settings.get("channel_settings"))
    source = Source(ANACONDA.key, form=form, exact=True, credentials=has_login)
    return [source._replace(urls=group) for group in grouped(ANACONDA, urls)]


def _by_variables(
    context: Context, source: Source, mirror: Mirror, settings: dict[str, Any]
) -> Switch | None:
    """Move the host that all channel names refer to. That is safe only if all are public."""
    if any("://" in name for name in _pinned(context)):
        return None
    names = [name for name in _pinned(context) if name != "nodefaults"]
    named = [url for name in names for url in _resolve(name, settings, False)]
    if "{" not in mirror.layout or not {*named, *source.urls} <= set(_PUBLIC):
        return None
    prefix = "CONDA" if context.step.tool == "conda" else "MAMBA"
    env = {f"{prefix}_CHANNEL_ALIAS": mirror.of(_PUBLIC[0]).rpartition("/")[0]}
    if defaults := [mirror.of(url) for url in source.urls if url in _DEFAULTS]:
        env[f"{prefix}_DEFAULT_CHANNELS"] = ",".join(defaults)
    return Switch(context.step.argv, env)


_CONDA = Syntax(
    downloads="""install, update, upgrade, create *, create -f|--file, env create, env update,
            self-update""",
    builds="create, create --clone, search, repoquery, build",
    launches="run",
    valued="""-n -p -f -r --name --prefix --file --root-prefix --clone --solver --repodata-fn
            --revision --rc-file --cwd --platform --subdir""",
    idle="-h -V --offline",
    offline="CONDA_OFFLINE MAMBA_OFFLINE",
    source="-c --channel",
    refine=packages,
)
_MAMBA = Tool(
    "mamba micromamba",
    _CONDA,
    asks_to_proceed=True,
    activates=lambda step: step.arguments.operands[:1] == ("activate",),
    stop_signal="SIGINT",
    fetches=always,
    runs_script=only_downloads,
    sources=_sources,
    cleanup="tools.conda.cleanup",
    retry=always,
)

CHANNEL = Channel(
    "conda",
    variables=r"CONDA_(SUBDIR|OVERRIDE)|MAMBA_",
    tools=(_MAMBA._replace(names="conda", python=True), _MAMBA),
    upstreams=(ANACONDA,),
)
