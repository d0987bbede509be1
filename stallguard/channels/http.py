"""Tools that fetch a URL: curl, wget, aria2 and PowerShell's cmdlets."""

import itertools
import os
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from stallguard.channels.common import THIRD_PARTY, proxy_layouts
from stallguard.channels.search import Search, matches
from stallguard.channels.source import Mirror, Source, Switch
from stallguard.channels.spec import Channel, Syntax, Text, Tool, Upstream, Verdict
from stallguard.parsing.arguments import Arguments
from stallguard.parsing.hosts import host_of, is_loopback, is_path, is_web, scheme_of
from stallguard.parsing.step import Role, Step

if TYPE_CHECKING:
    from pathlib import Path

    from stallguard.channels.context import Context

GITHUB_FILES = Upstream(
    "http",
    public=("https://github.com", "https://raw.githubusercontent.com"),
    mirrors=("https://gh-proxy.com/{url}", "https://ghfast.top/{url}"),
    pattern=r"//raw\.|/(releases/(latest/)?download|archive|raw)/",
    layouts=proxy_layouts,
    caution=THIRD_PARTY,
    example="https://github.com/jqlang/jq/releases/download/jq-1.7.1/sha256sum.txt",
)

PARTIAL_FILE = {
    "en": "Cleanup: a partial file may be left under its final name. Do not use it; download it "
    "again and check its checksum.",
    "zh": "清理：可能留下与成品同名的不完整文件。不要使用它，请重新下载并核对校验和。",
}
_PARTLY_READ = {
    "en": "Cleanup: the program that was reading it may have acted on the part that arrived. Check "
    "for a partial file or a half-run script before you go on.",
    "zh": "清理：读取它的程序可能已经处理了先到的部分。继续之前，"
    "请检查是否留下不完整的文件或只执行了一半的脚本。",
}
_READ_FIRST = {
    "en": "Save the file and read it first; never pipe a proxied script into a shell.",
    "zh": "先保存文件并检查，切勿把经代理取得的脚本直接交给 shell 执行。",
}

CURL_SENDS = """-d -F -T -Q --data --data-ascii --data-binary --data-raw --data-urlencode --form
    --form-string --json --upload-file --quote --mail-from --mail-rcpt"""
_OTHERS_SEND = "--post-data --post-file --body-data --body-file -body -infile -form"
_CMDLET_SIGNS = {"-uri", "-outfile", "-method", "-body", "-infile", "-usebasicparsing", "-useb"}
_SETTINGS = Search(
    files=(
        *("$CURL_HOME/.curlrc", "$XDG_CONFIG_HOME/curlrc", "~/.curlrc", "~/_curlrc"),
        *("~/.config/curlrc", "$WGETRC", "~/.wgetrc"),
    ),
    secret=r"(?:(?-i:H|u|b|E)|headers?|user|(?:http.)?password|(?:load.)?cookies?|cert\w*"
    r"|oauth2.bearer|netrc.*|credential|token|websession)\b(?!-)",
)
# Any other option might carry a secret, or change where or how the file is written.
_PLAIN_OPTIONS = {
    "curl": """-o -O -L -f -s -S -# -m -4 -6 --output --remote-name --location --fail --silent
        --show-error --progress-bar --no-progress-meter --retry --retry-delay --retry-all-errors
        --connect-timeout --max-time --create-dirs --output-dir --proto --tlsv1.2 --compressed""",
    "wget": """-O -P -q -t -T -4 -6 --output-document --directory-prefix --quiet --no-verbose
        --tries --timeout --show-progress --progress""",
}


def _request(verdict: Verdict, arguments: Arguments) -> Verdict:
    """Only a read from another machine is a download."""
    methods = {each.upper() for each in arguments.values("-X", "--request", "--method", "-method")}
    as_query = arguments.has("-G", "--get") or methods == {"GET"}
    sends = arguments.has(*CURL_SENDS.split(), *_OTHERS_SEND.split()) and not as_query
    if sends or methods - {"GET", "HEAD"} or arguments.has("-T", "--upload-file"):
        return Verdict(Role.PROTECTED)
    if arguments.has("-K", "--config") or (arguments.has("-N") and not arguments.has("-o", "-O")):
        return Verdict(Role.BUILD)  # Options that we cannot see, or a stream that may well idle.
    return _fetch(verdict, arguments)


def _wget(verdict: Verdict, arguments: Arguments) -> Verdict:
    """Its short options mean other things than curl's."""
    long = tuple(option for option in arguments.options if option.name.startswith("--"))
    listed = arguments.has("-i") and not arguments.operands
    found = _request(verdict, arguments._replace(options=long))
    return verdict if listed and found.role is Role.OTHER else found


def _fetch(verdict: Verdict, arguments: Arguments) -> Verdict:
    addresses = [*arguments.values("--url", "-uri", "-source"), *arguments.operands]
    # The value of an option that we do not know must not be taken for a host.
    for address in [a for a in addresses if scheme_of(a)] or addresses:
        remote = scheme_of(address) in (None, "http", "https", "ftp", "ftps", "sftp", "scp")
        if remote and address and not is_path(address) and not is_loopback(host_of(address)):
            return verdict._replace(url=None if address.startswith("magnet:") else address)
    listed = arguments.has("-i", "--input-file") and not addresses
    return verdict if listed else Verdict(Role.OTHER)


def _bits(verdict: Verdict, arguments: Arguments) -> Verdict:
    if any(kind.lower().startswith("upload") for kind in arguments.values("-transfertype")):
        return Verdict(Role.PROTECTED)
    first = () if arguments.has("-source") else arguments.operands[:1]
    return _fetch(verdict, arguments._replace(operands=first))


def _cmdlet(words: Sequence[str]) -> str | None:
    """In Windows PowerShell, curl and wget are aliases of a cmdlet."""
    return None if _CMDLET_SIGNS.isdisjoint(map(str.lower, words)) else "invoke-webrequest"


def _is_unpaced(step: Step) -> bool:
    """With these options it sleeps on purpose."""
    paced = step.arguments.has("--wait", "--random-wait", "--rate", "--limit-rate")
    return not paced and not (step.tool != "curl" and step.arguments.has("-w"))


def file_source(url: str) -> Source:
    """The source of one file whose URL stands in the command, whichever tool fetches it."""
    return Source(GITHUB_FILES.key, (url,), _switch, sample="", exact=True, known=is_web(url))


def _sources(context: "Context") -> list[Source]:
    if not context.step.url:
        return []
    secrets = any(matches(_SETTINGS.secret, text) for text in _SETTINGS.texts(context))
    return [file_source(context.step.url)._replace(credentials=secrets)]


def _switch(context: "Context", source: Source, mirror: Mirror) -> Switch | None:
    step, url = context.step, source.urls[0]
    if step.tool == "invoke-webrequest" and step.argv[-2:] == ("-Method", "GET"):  # A WebClient.
        return Switch((step.argv[0], mirror.of(url)))
    argv = tuple(word.replace(url, mirror.of(url)) if url in word else word for word in step.argv)
    cautions = (_READ_FIRST,) if step.piped and step.channel == "http" else ()
    return Switch(argv, cautions=cautions) if argv != step.argv else None


def _cleanup(step: Step) -> Text:
    return _PARTLY_READ if step.piped else PARTIAL_FILE


def _saved_file(step: Step) -> str | None:
    """None unless it saves exactly one file, under a name."""
    own = ("-o", "--output") if step.tool == "curl" else ("-O", "--output-document")
    names = step.arguments.values(*own)
    if step.tool != "curl" or step.arguments.has("-O", "--remote-name"):
        names = names or [(step.url or "").rpartition("/")[2]]
    if len(names) != 1 or names[0] in ("", "-") or names[0].startswith(("/dev/", "/proc/")):
        return None
    return names[0]


def _is_plain_file(context: "Context") -> bool:
    """One file, saved under a name. On stdout, half of it has gone out, perhaps to a shell."""
    step, arguments = context.step, context.step.arguments
    plain = _PLAIN_OPTIONS["curl" if step.tool == "curl" else "wget"].split()
    if any(option.name not in plain for option in arguments.options):
        return False
    folders = arguments.values("-P", "--directory-prefix")
    if len(arguments.operands) != 1 or re.search(r"[?*\[{]", (step.url or "") + "".join(folders)):
        return False
    return not any(folder.startswith("~") for folder in folders) and bool(_saved_file(step))


def _wget_leftover(context: "Context", first: bool) -> "Path | None":
    from urllib.parse import unquote  # Slow to import, and only a retry needs it.

    step = context.step
    if not step.url or step.arguments.has("-O", "--output-document"):
        return None
    folder = context.within("-P", "--directory-prefix").cwd
    name = unquote(step.url.rpartition("/")[2])
    if not first:  # An earlier step may yet make or remove a file of that name.
        return folder / name
    # wget keeps a file that is there, and numbers its own.
    names = itertools.chain([name], (f"{name}.{count}" for count in itertools.count(1)))
    return next(folder / name for name in names if not os.path.lexists(folder / name))


_CMDLET_VALUED = """
    -uri -outfile -method -body -infile -form -headers -contenttype -useragent -proxy
    -credential -proxycredential -timeoutsec -websession -sessionvariable -maximumredirection -token
    -maximumretrycount -retryintervalsec -authentication -certificate -erroraction -ea -sslprotocol
    -connectiontimeoutseconds -operationtimeoutseconds -outvariable -errorvariable"""
_CURL = Syntax(
    downloads="*, .",
    valued=f"""{CURL_SENDS} -A -b -c -C -D -e -E -H -K -m -o -P -r -t -u -U -w -x -X
            -y -Y -z --url --user-agent --cookie --cookie-jar --continue-at --dump-header --referer
            --header --config --max-time --output --output-dir --range --user --proxy-user --proxy
            --write-out --request --speed-time --speed-limit --time-cond --connect-timeout --retry
            --retry-delay --retry-max-time --limit-rate --max-redirs --max-filesize --cacert --key
            --capath --resolve --connect-to --interface --noproxy --preproxy --socks4 --socks4a
            --socks5 --socks5-hostname --proxy-header --proto --proto-redir --proto-default
            --pass --tls-max --ciphers --oauth2-bearer --aws-sigv4 --netrc-file --dns-servers
            --doh-url
            --etag-save --etag-compare --stderr --trace --trace-ascii --url-query
            --keepalive-time --cert --cert-type --key-type --pinnedpubkey --variable
            --parallel-max""",
    idle="-h -V -M --manual --unix-socket --abstract-unix-socket",
    refine=_request,
)
_WGET = Syntax(
    downloads="*, .",
    valued="""-O -o -a -P -i -e -t -T -w -U -l -A -R -D -I -X -Q -B -n --output-document --tries
            --output-file --append-output --directory-prefix --input-file --execute --timeout --wait
            --user-agent --level --accept --reject --domains --header --user --password --referer
            --http-user --http-password --proxy-user --proxy-password --limit-rate --waitretry
            --read-timeout --connect-timeout --dns-timeout --load-cookies --save-cookies --cut-dirs
            --ca-certificate --certificate --private-key --progress --method --post-data --post-file
            --body-data --body-file --bind-address --quota --base""",
    idle="-h -V",
    refine=_wget,
)
_ARIA2 = Syntax(
    downloads="*, .",
    valued="""-d -o -i -l -j -x -s -k -m -t -U -T -M --dir --out --input-file --log --split
            --max-connection-per-server --min-split-size --header --all-proxy --user-agent --referer
            --max-tries --timeout --checksum --http-user --http-passwd --conf-path""",
    idle="-h -v -S --show-files --enable-rpc",
    refine=_fetch,
)
_WEB_REQUEST = Syntax(
    downloads="*, .",
    valued=_CMDLET_VALUED,
    idle="-?",
    style="cmdlet",
    refine=_request,
)
_BITS = Syntax(
    downloads="*, .",
    valued="""-source -destination -transfertype -displayname -description -priority -credential
            -authentication -proxylist -proxyusage -retryinterval -retrytimeout -erroraction""",
    idle="-? -whatif",
    style="cmdlet",
    refine=_bits,
)

CHANNEL = Channel(
    "http",
    tools=(
        Tool(
            "curl",
            _CURL,
            stands_for=_cmdlet,
            output_is_file=True,
            backs_off=_is_unpaced,
            sources=_sources,
            cleanup=_cleanup,
            retry=_is_plain_file,
            network_statuses=(5, 6, 7, 18, 28, 35, 52, 55, 56, 92),
            saved_file=_saved_file,
        ),
        Tool(
            "wget wget2",
            _WGET,
            stands_for=_cmdlet,
            output_is_file=True,
            backs_off=_is_unpaced,
            sources=_sources,
            cleanup=_cleanup,
            retry=_is_plain_file,
            network_statuses=(4, 5),
            leftover=_wget_leftover,
            saved_file=_saved_file,
        ),
        Tool("aria2c", _ARIA2, output_is_file=True, sources=_sources, cleanup=_cleanup),
        Tool(
            "invoke-webrequest iwr invoke-restmethod irm",
            _WEB_REQUEST,
            output_is_file=True,
            sources=_sources,
            cleanup=_cleanup,
        ),
        Tool("start-bitstransfer", _BITS, output_is_file=True, sources=_sources, cleanup=_cleanup),
    ),
    upstreams=(GITHUB_FILES,),
)
