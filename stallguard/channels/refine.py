"""What verbs cannot tell: a local path from a URL, a GET from a POST, a goal from a phase."""

import re

from stallguard.channels.arguments import Arguments
from stallguard.channels.hosts import URL, host_of, is_loopback, scheme_of
from stallguard.channels.step import Role
from stallguard.channels.tool import Verdict

_PATH = re.compile(
    r"[./\\~]|[A-Za-z]:[/\\]|\$\{?(env:)?(HOME|PWD|OLDPWD|TMPDIR|TEMP|USERPROFILE)\b"
)
_ARCHIVE = re.compile(r"\.(whl|tgz|tar\.\w+|zip|deb|gem|conda)(\[[\w,]+\])?$")
_SCP = re.compile(r"[^/\\:]{2,}:")
_MAVEN_FETCH = re.compile(
    r"(dependency|maven-dependency-plugin[\d.:]*):(resolve|go-offline|get|copy|sources)"
)

CURL_SENDS = """-d -F -T -Q --data --data-ascii --data-binary --data-raw --data-urlencode --form
    --form-string --json --upload-file --quote --mail-from --mail-rcpt"""
OTHERS_SEND = "--post-data --post-file --body-data --body-file -body -infile -form"


def repository(verdict: Verdict, arguments: Arguments) -> Verdict:
    """git: a path or a repository on loopback is no download; a remote's name may be anything."""
    operands = arguments.operands[verdict.verb == "remote add" :]
    if verdict.verb.startswith("subtree") and len(operands) < 2:
        return Verdict(Role.OTHER)
    named = [*arguments.values("--remote"), *operands]
    if verdict.role is not Role.DOWNLOAD or not named or verdict.verb == "submodule update":
        return verdict
    address = named[0]
    if _PATH.match(address) or scheme_of(address) == "file" or address.endswith(".bundle"):
        # A submodule's ../sibling is relative to the remote.
        relative = verdict.verb == "submodule add" and address.startswith("../")
        return verdict if relative else Verdict(Role.OTHER)
    if _SCP.match(address):
        return (
            Verdict(Role.OTHER) if is_loopback(host_of(address)) else verdict._replace(url=address)
        )
    is_folder = verdict.verb == "clone" and not re.match(r"[$%]|.*\{", address)
    return Verdict(Role.OTHER) if is_folder else verdict


def request(verdict: Verdict, arguments: Arguments) -> Verdict:
    """curl and its kin: only a read from another machine is a download."""
    methods = {
        method.upper() for method in arguments.values("-X", "--request", "--method", "-method")
    }
    as_query = arguments.has("-G", "--get") or methods == {"GET"}
    sends = arguments.has(*CURL_SENDS.split(), *OTHERS_SEND.split()) and not as_query
    if sends or methods - {"GET", "HEAD"} or arguments.has("-T", "--upload-file"):
        return Verdict(Role.PROTECTED)
    if arguments.has("-K", "--config") or (arguments.has("-N") and not arguments.has("-o", "-O")):
        return Verdict(Role.BUILD)  # Options that we cannot see, or a stream that may well idle.
    return fetch(verdict, arguments)


def wget(verdict: Verdict, arguments: Arguments) -> Verdict:
    """Its short options mean other things than curl's."""
    long = tuple(option for option in arguments.options if option.name.startswith("--"))
    listed = arguments.has("-i") and not arguments.operands
    found = request(verdict, arguments._replace(options=long))
    return verdict if listed and found.role is Role.OTHER else found


def fetch(verdict: Verdict, arguments: Arguments) -> Verdict:
    addresses = [*arguments.values("--url", "-uri", "-source"), *arguments.operands]
    # The value of an option that we do not know must not pass for a host.
    for address in [a for a in addresses if scheme_of(a)] or addresses:
        remote = scheme_of(address) in (None, "http", "https", "ftp", "ftps", "sftp", "scp")
        if remote and address and not _PATH.match(address) and not is_loopback(host_of(address)):
            return verdict._replace(url=None if address.startswith("magnet:") else address)
    listed = arguments.has("-i", "--input-file") and not addresses
    return verdict if listed else Verdict(Role.OTHER)


def bits(verdict: Verdict, arguments: Arguments) -> Verdict:
    if any(kind.lower().startswith("upload") for kind in arguments.values("-transfertype")):
        return Verdict(Role.PROTECTED)
    first = () if arguments.has("-source") else arguments.operands[:1]
    return fetch(verdict, arguments._replace(operands=first))


def packages(verdict: Verdict, arguments: Arguments) -> Verdict:
    """Installing files that are already here needs the network only if they have dependencies."""
    wanted = [*arguments.operands, *arguments.values("-e", "--editable", "-r", "--requirement")]
    if verdict.role is not Role.DOWNLOAD or any(map(URL.search, wanted)):
        return verdict
    if arguments.has("--no-index"):
        linked = any(map(URL.match, arguments.values("-f", "--find-links")))
        return verdict if linked else Verdict(Role.OTHER)
    alone = arguments.has("--no-deps") and not arguments.has("-r", "--requirement")
    if wanted and all(_ARCHIVE.search(name) or (alone and _PATH.match(name)) for name in wanted):
        return verdict._replace(role=Role.BUILD)
    return verdict


def node_package(verdict: Verdict, arguments: Arguments) -> Verdict:
    """`npx tsc` runs what the project has installed; a version or a starter has to be fetched."""
    name = arguments.operands[0] if arguments.operands else ""
    is_remote = "@" in name[1:] or re.match(r"(@[\w-]+/)?create\b|github:", name) or URL.match(name)
    if verdict.role is Role.BUILD and verdict.verb in ("", "exec", "x") and is_remote:
        return verdict._replace(role=Role.DOWNLOAD, runs=True)
    return packages(verdict, arguments)


def go_package(verdict: Verdict, arguments: Arguments) -> Verdict:
    """Without @version, `go install` and `go run` build from the current module."""
    if verdict.verb in ("install", "run") and "@" in "".join(arguments.operands[:1]):
        return verdict._replace(role=Role.DOWNLOAD, runs=verdict.verb == "run")
    return verdict


def image(verdict: Verdict, arguments: Arguments) -> Verdict:
    """An image's first part is a registry only if it looks like a host."""
    name = "".join(arguments.operands[:1]).removeprefix("docker://")
    named = verdict.role is Role.DOWNLOAD and re.match(r"([^/]*[.:][^/]*|localhost)/", name)
    return verdict._replace(url=name) if named else verdict


def goals(verdict: Verdict, arguments: Arguments) -> Verdict:
    """Maven and Gradle take several goals in any order."""
    wanted = [goal for goal in arguments.operands if goal != "clean"]
    if any(re.search(r"deploy|publish|release:", goal) for goal in wanted):
        return Verdict(Role.PROTECTED)
    if wanted and all(map(_MAVEN_FETCH.search, wanted)):
        return Verdict(Role.DOWNLOAD)
    return verdict
