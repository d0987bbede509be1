"""What a call of curl, wget or a web cmdlet is: a download, an API call or an upload.

An API call may rightly be silent for minutes, so it is never aborted and gets no notice. These are
API calls: an event stream; a health check, which retries and discards the answer; and a call that
saves nothing, if its address is private or it sets a timeout.
"""

import re

from stallguard.channels.spec import Intent, Syntax
from stallguard.parsing.arguments import Arguments
from stallguard.parsing.hosts import host_of, is_loopback, is_path, scheme_of
from stallguard.parsing.step import Role, Step

STDOUT = "-"
# The output of a tool that names the file itself, usually after the URL.
NAMED_BY_TOOL = ""

_STDOUT_NAMES = (STDOUT, "/dev/stdout", "/dev/fd/1", "/proc/self/fd/1")
_NULL_NAMES = ("/dev/null", "nul", "$null")
_CURL_SENDS = """-d -F -T -Q --data --data-ascii --data-binary --data-raw --data-urlencode --form
    --form-string --json --upload-file --quote --mail-from --mail-rcpt"""
_OTHERS_SEND = "--post-data --post-file --body-data --body-file -body -infile -form"
# `--retry` is not among these: it sets no limit on one attempt.
_TIMEOUTS = "-m --max-time --timeout --read-timeout -timeoutsec -operationtimeoutseconds"
_RETRIES = ("--retry", "--tries", "-maximumretrycount")
# wget's short options mean other things than curl's, so we read them by their long names.
_WGET_LONG_NAMES = {"-O": "--output-document", "-T": "--timeout", "-t": "--tries"}
# A file with a suffix, an installer, or a whole site that is one, as `get.example.com` is.
_FILE_PATH = r"(?i)^[^?]*(\.(?!(nd)?json|log|\d+\b)\w+|install\w*|setup\w*|download|^/)(\?|#|$)"
_STREAM_PATH = r"(?i)/(events?|stream|sse|subscribe|watch|logs)(/|\?|$)|[?&](follow|watch|stream)="
# Private and link-local ranges, the range of VPNs such as Tailscale, and names that only a local
# resolver knows.
_PRIVATE_HOST = (
    r"(10\.\d+|172\.(1[6-9]|2\d|3[01])|192\.168|169\.254|100\.(6[4-9]|[7-9]\d|1[01]\d|12[0-7]))"
    r"(\.\d+){2}|(f[cd][0-9a-f]{2}|fe80):.*|[\w-]+|.+\.(local|localdomain|lan|internal|svc|home\.arpa)"
)


def curl_outputs(arguments: Arguments) -> list[str]:
    """Where the fetched files go: STDOUT, NAMED_BY_TOOL or a file's name."""
    named = arguments.values("-o", "--output")
    if arguments.has("-O", "--remote-name", "--remote-name-all"):
        named.append(NAMED_BY_TOOL)
    return _normalized(named or [STDOUT])


def wget_outputs(arguments: Arguments) -> list[str]:
    named = arguments.values("-O", "--output-document")[-1:]
    return [] if arguments.has("--spider") else _normalized(named or [NAMED_BY_TOOL])


def cmdlet_outputs(arguments: Arguments) -> list[str]:
    return _normalized(arguments.values("-outfile") or [STDOUT])


def timeout(step: Step) -> float:
    """The seconds that the call allows for an answer, or 0 if it sets no limit."""
    names = _TIMEOUTS.split() if step.tool == "curl" else (*_TIMEOUTS.split()[1:], "-T")
    values = [each for each in step.arguments.values(*names) if re.fullmatch(r"\d+(\.\d*)?", each)]
    return float(values[-1]) if values else 0


def may_stream(step: Step) -> bool:
    """Whether what it prints may be a log, and no file."""
    return not (step.saved and re.search(_FILE_PATH, _path(step.url or "")))


def waits_for_service(step: Step) -> bool:
    """Whether it polls until a service is up, as a health check does."""
    prints = step.tool == "curl" and curl_outputs(step.arguments) == [STDOUT]
    return prints and step.arguments.has("--retry-connrefused") and may_stream(step)


def _path(url: str) -> str:
    return "/" + url.rpartition("://")[2].partition("/")[2]


def _normalized(outputs: list[str]) -> list[str]:
    kept = (name for name in outputs if name.lower() not in _NULL_NAMES)
    return [STDOUT if name in _STDOUT_NAMES else name for name in kept]


def _curl(intent: Intent, arguments: Arguments) -> Intent:
    return _request(intent, arguments, curl_outputs(arguments))


def _cmdlet(intent: Intent, arguments: Arguments) -> Intent:
    return _request(intent, arguments, cmdlet_outputs(arguments))


def _wget(intent: Intent, arguments: Arguments) -> Intent:
    options = (o._replace(name=_WGET_LONG_NAMES.get(o.name, o.name)) for o in arguments.options)
    long = tuple(option for option in options if option.name.startswith("--"))
    found = _request(intent, arguments._replace(options=long), wget_outputs(arguments))
    reads_a_list = arguments.has("-i") and not arguments.operands
    return intent if reads_a_list and found.role is Role.OTHER else found


def _request(intent: Intent, arguments: Arguments, outputs: list[str]) -> Intent:
    """Only a read from another machine is a download."""
    methods = {each.upper() for each in arguments.values("-X", "--request", "--method", "-method")}
    as_query = arguments.has("-G", "--get") or methods == {"GET"}
    sends = arguments.has(*_CURL_SENDS.split(), *_OTHERS_SEND.split()) and not as_query
    if sends or methods - {"GET", "HEAD"} or arguments.has("-T", "--upload-file"):
        return Intent(Role.PROTECTED)
    found = _fetch(intent, arguments)
    saves = any(output != STDOUT or intent.saved for output in outputs)
    is_health_check = not outputs and arguments.has(*_RETRIES)
    if is_health_check or _is_api_call(found.url or "", arguments, saves):
        return Intent(Role.OTHER)
    # A config file may hold options that make it an upload, so it gets only a notice.
    return Intent(Role.BUILD) if arguments.has("-K", "--config") else found


def _is_api_call(url: str, arguments: Arguments, saves: bool) -> bool:
    headers = " ".join(arguments.values("-H", "--header", "-headers")).lower()
    if "text/event-stream" in headers:
        return True
    path = _path(url)
    if arguments.has("-N", "--no-buffer"):
        # `curl -N …/chat | tee log` is a stream, but `curl -sN …/install.sh | sh` is not.
        return not saves or not re.search(_FILE_PATH, path)
    if saves:
        return False
    is_stream = re.search(_STREAM_PATH, path) and not re.search(_FILE_PATH, path)
    is_private = re.fullmatch(_PRIVATE_HOST, host_of(url) or "")
    return bool(is_stream or is_private) or arguments.has(*_TIMEOUTS.split())


def _fetch(intent: Intent, arguments: Arguments) -> Intent:
    addresses = [*arguments.values("--url", "-uri", "-source"), *arguments.operands]
    # The value of an option that we do not know must not be taken for a host.
    for address in [a for a in addresses if scheme_of(a)] or addresses:
        remote = scheme_of(address) in (None, "http", "https", "ftp", "ftps", "sftp", "scp")
        if remote and address and not is_path(address) and not is_loopback(host_of(address)):
            return intent._replace(url=None if address.startswith("magnet:") else address)
    listed = arguments.has("-i", "--input-file") and not addresses
    return intent if listed else Intent(Role.OTHER)


def _bits(intent: Intent, arguments: Arguments) -> Intent:
    if any(kind.lower().startswith("upload") for kind in arguments.values("-transfertype")):
        return Intent(Role.PROTECTED)
    first = () if arguments.has("-source") else arguments.operands[:1]
    return _fetch(intent, arguments._replace(operands=first))


_CMDLET_VALUED = """
    -uri -outfile -method -body -infile -form -headers -contenttype -useragent -proxy
    -credential -proxycredential -timeoutsec -websession -sessionvariable -maximumredirection -token
    -maximumretrycount -retryintervalsec -authentication -certificate -erroraction -ea -sslprotocol
    -connectiontimeoutseconds -operationtimeoutseconds -outvariable -errorvariable"""
CURL = Syntax(
    downloads="*, .",
    valued=f"""{_CURL_SENDS} -A -b -c -C -D -e -E -H -K -m -o -P -r -t -u -U -w -x -X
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
    refine=_curl,
)
WGET = Syntax(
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
ARIA2 = Syntax(
    downloads="*, .",
    valued="""-d -o -i -l -j -x -s -k -m -t -U -T -M --dir --out --input-file --log --split
            --max-connection-per-server --min-split-size --header --all-proxy --user-agent --referer
            --max-tries --timeout --checksum --http-user --http-passwd --conf-path""",
    idle="-h -v -S --show-files --enable-rpc",
    refine=_fetch,
)
WEB_REQUEST = Syntax(
    downloads="*, .",
    valued=_CMDLET_VALUED,
    idle="-?",
    style="cmdlet",
    refine=_cmdlet,
)
BITS = Syntax(
    downloads="*, .",
    valued="""-source -destination -transfertype -displayname -description -priority -credential
            -authentication -proxylist -proxyusage -retryinterval -retrytimeout -erroraction""",
    idle="-? -whatif",
    style="cmdlet",
    refine=_bits,
)
