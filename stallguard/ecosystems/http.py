"""Tools that fetch a URL: curl, wget, aria2 and PowerShell's cmdlets."""

import os
import re
from collections.abc import Mapping, Sequence

from stallguard.channels.common import proxy_layouts
from stallguard.channels.context import Context
from stallguard.channels.search import Lookup, matches, proxy_in
from stallguard.channels.source import Mirror, Proxy, Source, Switch
from stallguard.channels.spec import Channel, Tool, Upstream
from stallguard.ecosystems import http_calls
from stallguard.ecosystems.http_calls import NAMED_BY_TOOL, STDOUT
from stallguard.parsing.hosts import is_web
from stallguard.parsing.step import Step

_ARCHIVES = "https://codeload.github.com"
GITHUB_FILES = Upstream(
    "http",
    public=("https://github.com", "https://raw.githubusercontent.com", _ARCHIVES),
    mirrors=("https://gh-proxy.com/{url}", "https://ghfast.top/{url}"),
    pattern=r"//(raw|codeload)\.|/(releases/(latest/)?download|archive|raw)(/|$)",
    layouts=proxy_layouts,
    has_proxies=True,
    file_hosts=(_ARCHIVES, "https://release-assets.githubusercontent.com"),
    example="https://github.com/jqlang/jq/releases/download/jq-1.7.1/sha256sum.txt",
)


_CMDLET_SIGNS = {"-uri", "-outfile", "-method", "-body", "-infile", "-usebasicparsing", "-useb"}
_CURL_SETTINGS = (
    *("$CURL_HOME/.curlrc", "$CURL_HOME/_curlrc", "$XDG_CONFIG_HOME/curlrc", "~/.config/curlrc"),
    *("$XDG_CONFIG_HOME/.curlrc", "~/.curlrc", "~/_curlrc", "$APPDATA/.curlrc", "$APPDATA/_curlrc"),
)
_WGET_SETTINGS = ("$WGETRC", "~/.wgetrc", "~/.wget2rc", "$SYSTEM_WGETRC", "/etc/wgetrc")
_ARIA2_SETTINGS = ("~/.aria2/aria2.conf", "$XDG_CONFIG_HOME/aria2/aria2.conf")
_SETTINGS = {"curl": _CURL_SETTINGS, "wget": _WGET_SETTINGS, "aria2c": _ARIA2_SETTINGS}
_WGET_RESUMES = "-c --continue"
_NO_PROXY = {"curl": ("--noproxy", "*"), "wget": ("--no-proxy",)}
# Options and settings that send credentials, or name another file that may.
_SECRET = (
    r"(?:(?-i:H|u|b|E|K)|headers?|(?:http.?)?(?:user|passw(?:or)?d)|(?:load.?)?cookies?|cert\w*"
    r"|oauth2.bearer|netrc.*|credential|token|websession|config|conf.path|negotiate|aws.sigv4"
    r"|execute|(?-i:e)(?==(?:header|user|http.?[up]|pass)))\b(?![-_])"
)
# Settings that turn each request into a write.
_SENDING = (
    r"(?:(?-i:[dFT])|data[\w-]*|form[\w-]*|json|upload.file|(?:post|body).?(?:data|file))\b"
    r"|(?:(?-i:X)|request|method)\W+(?!get|head|target)\w"
)
# Settings that choose a file's name or folder.
_NAMING = r"dir.?prefix|output|content.?disposition|trust.?server|remote.header|dirstruct|J\b"
# Any other option might carry a secret, or change where or how the file is written. An option
# that is followed by = is plain only with that value.
_PLAIN_OPTIONS = {
    "curl": """-o -O -L -f -s -S -# -m -4 -6 -N --output --remote-name --location --fail --silent
        --show-error --progress-bar --no-progress-meter --retry --retry-delay --retry-all-errors
        --retry-max-time --retry-connrefused --connect-timeout --max-time --max-redirs --http1.1
        --create-dirs --output-dir --proto --proto-redir --tlsv1.2 --compressed -A
        --user-agent -C=- --continue-at=- --noproxy -x --proxy --fail-with-body -q --disable
        --tlsv1.3 --ciphers -y -Y --speed-time --speed-limit""",
    "wget": """-O -P -q -t -T -4 -6 --output-document --directory-prefix --quiet --no-verbose
        --tries --timeout --show-progress --progress --https-only --retry-connrefused -n=v -U
        --user-agent -c --continue --waitretry --connect-timeout --read-timeout""",
}


def _family(step: Step) -> str:
    return step.tool.removesuffix("2")  # wget2 has the options of wget.


def _outputs(step: Step) -> list[str]:
    readers = {"curl": http_calls.curl_outputs, "wget": http_calls.wget_outputs}
    return readers.get(_family(step), http_calls.cmdlet_outputs)(step.arguments)


def _prints_file(step: Step) -> bool:
    return STDOUT in _outputs(step)


def _numbers_copies(step: Step) -> bool:
    resumes = step.arguments.has(*_WGET_RESUMES.split())
    return step.tool != "curl" and _outputs(step) == [NAMED_BY_TOOL] and not resumes


def _meant_cmdlet(words: Sequence[str]) -> str | None:
    """In Windows PowerShell, curl and wget are aliases of a cmdlet."""
    return None if _CMDLET_SIGNS.isdisjoint(map(str.lower, words)) else "invoke-webrequest"


def _is_paced(step: Step) -> bool:
    """With these options it sleeps on purpose. For curl, -w means something else."""
    paced = step.arguments.has("--wait", "--random-wait", "--rate", "--limit-rate")
    return paced or (step.tool != "curl" and step.arguments.has("-w"))


def file_source(url: str) -> Source:
    """The source of one file whose URL stands in the command, whichever tool fetches it."""
    return Source(GITHUB_FILES.key, (url,), _switch, sample="", exact=True, known=is_web(url))


def _sources(context: Context) -> list[Source]:
    if not context.step.url:
        return []
    texts = Lookup(files=_SETTINGS.get(_family(context.step), ())).texts(context)
    has_secret = any(matches(_SECRET, text) for text in texts)
    step = context.step
    follows = step.tool != "curl" or step.arguments.has("-L", "--location")
    # A probe asks where the URL leads, unless it may be signed or work only once.
    is_plain = follows and not has_secret and "?" not in context.step.url
    off = Proxy("", f"{step.tool} settings", _NO_PROXY.get(_family(step), ()))
    proxy = proxy_in("\n".join(texts), off, "x|(?:https|all)?.?proxy")
    source = file_source(context.step.url)._replace(
        credentials=has_secret,
        redirected=file_source if is_plain else None,
        proxy=Proxy() if step.arguments.has("--noproxy", "--no-proxy") else proxy,
    )
    return [source]


def _switch(context: Context, source: Source, mirror: Mirror) -> Switch | None:
    step, url = context.step, source.urls[0]
    if step.tool == "invoke-webrequest" and step.argv[-2:] == ("-Method", "GET"):  # A WebClient.
        return Switch((step.argv[0], mirror.of(url)))
    # Any of its URLs may be the one that stalled, so all that the mirror has are replaced.
    moved = {each: mirror.of(each) for each in (url, *step.arguments.operands)}
    if step.channel == "http" and step.url and url not in " ".join(step.argv):  # It was redirected.
        if NAMED_BY_TOOL in _outputs(step) and os.path.basename(url) != os.path.basename(step.url):
            return None  # The file would get another name.
        moved[step.url] = moved[url]
    argv = tuple(_with_urls(word, moved) for word in step.argv)
    return None if argv == step.argv else Switch(argv)


def _with_urls(word: str, moved: Mapping[str, str]) -> str:
    """A URL is a whole word, or the value in `--url=URL` or `-Uri:URL`."""
    old = max((url for url in moved if word.endswith(url)), key=len, default="")
    return word if moved.get(old, old) == old else word.removesuffix(old) + moved[old]


def _saved_file(step: Step) -> str | None:
    """None unless it saves exactly one file, under a name."""
    outputs = _outputs(step)
    if len(outputs) != 1 or outputs[0] == STDOUT or outputs[0].startswith(("/dev/", "/proc/")):
        return None
    if outputs[0]:
        return outputs[0]
    folders = step.arguments.values("--directory-prefix", "--output-dir")
    folders += step.arguments.values("-P") if step.tool != "curl" else []
    name = (step.url or "").partition("#")[0].rpartition("/")[2]
    if step.tool != "curl":  # wget unescapes a name. How it treats other characters varies.
        from urllib.parse import unquote

        name = unquote(name).replace("/", "%2F")
        name = name if re.fullmatch(r"[\w .,+@%=~()-]+", name) else ""
    return os.path.join(*folders[-1:], name) if name else None


def _may_retry(context: Context) -> bool:
    """Only for one file, fetched with plain options."""
    step, arguments = context.step, context.step.arguments
    plain = _PLAIN_OPTIONS[_family(step)].split()
    if any(o.name not in plain and f"{o.name}={o.value}" not in plain for o in arguments.options):
        return False
    is_pattern = re.search(r"[?*\[{]", step.url or "")
    is_one_file = _saved_file(step) or _outputs(step) == [STDOUT]
    if len(arguments.operands) != 1 or is_pattern or not is_one_file:
        return False
    return not _has_setting(context, _NAMING) and not _sends(context)


def _sends(context: Context) -> bool:
    return _has_setting(context, _SENDING)


def _has_setting(context: Context, pattern: str) -> bool:
    return any(matches(pattern, text) for text in context.texts(*_SETTINGS[_family(context.step)]))


_FETCHER = Tool("", output_is_file=True, sources=_sources, cleanup="tools.http.cleanup")
_CURL_OR_WGET = _FETCHER._replace(
    stands_for=_meant_cmdlet,
    prints_file=_prints_file,
    pauses=_is_paced,
    backs_off=lambda step: not (_is_paced(step) or http_calls.waits_for_service(step)),
    timeout=http_calls.timeout,
    may_stream=lambda step: _prints_file(step) and http_calls.may_stream(step),
    sends=_sends,
    retry=_may_retry,
    saved_file=_saved_file,
    numbers_copies=_numbers_copies,
)

CHANNEL = Channel(
    "http",
    tools=(
        _CURL_OR_WGET._replace(
            names="curl",
            syntax=http_calls.CURL,
            log_options="-D -c --dump-header --cookie-jar --trace --trace-ascii --stderr",
            resume_options="-C --continue-at",
            # DNS, connect, cut off, timeout, TLS, empty reply, send, receive, HTTP/2, proxy.
            network_statuses=(5, 6, 7, 18, 28, 35, 52, 55, 56, 92, 97),
        ),
        _CURL_OR_WGET._replace(
            names="wget wget2",
            syntax=http_calls.WGET,
            log_options="-o -a --output-file --append-output --rejected-log",
            resume_options=_WGET_RESUMES,
            network_statuses=(4, 5),  # The network; TLS.
        ),
        _FETCHER._replace(
            names="aria2c",
            syntax=http_calls.ARIA2,
            log_options="-l --log",
            resume_options="-c --continue",
        ),
        _FETCHER._replace(
            names="invoke-webrequest iwr invoke-restmethod irm",
            syntax=http_calls.WEB_REQUEST,
            prints_file=_prints_file,
            timeout=http_calls.timeout,
        ),
        _FETCHER._replace(names="start-bitstransfer", syntax=http_calls.BITS),
    ),
    upstreams=(GITHUB_FILES,),
)
