"""RPM distributions: dnf, yum and their smaller relatives."""

import re

from stallguard.channels.common import packages
from stallguard.channels.context import Context
from stallguard.channels.search import grouped, is_public
from stallguard.channels.source import Mirror, Source, Switch, edited
from stallguard.channels.spec import Channel, Syntax, Tool, Upstream, always

# Each distribution's address, as its .repo files give it, and its folder on a mirror.
_PATHS = {
    "https://download.example/pub/fedora/linux": "fedora",
    "https://download.fedoraproject.org/pub/fedora/linux": "fedora",
    "https://download.example/pub/epel": "epel",
    "https://download.fedoraproject.org/pub/epel": "epel",
    "https://dl.rockylinux.org/$contentdir": "rockylinux",
    "https://repo.almalinux.org/almalinux": "almalinux",
}
DISTRIBUTIONS = Upstream(
    "dnf",
    public=tuple(_PATHS),
    folder_of=_PATHS.__getitem__,
    mirrors=("https://mirrors.aliyun.com",),
    pattern=r"/(fedora|epel|rockylinux|almalinux|\$contentdir)/",
    any_tool=False,
    example="https://download.fedoraproject.org/pub/epel/9/Everything/x86_64",
    sample="repodata/repomd.xml",
)


def _repositories(context: Context) -> dict[str, tuple[str, str]]:
    """Each enabled repository's base URL and section of its file, by its id."""
    options = dict(each.partition("=")[::2] for each in context.step.arguments.values("--setopt"))
    folder = context.cwd / options.get("reposdir", "/etc/yum.repos.d")
    text = "\n".join(map(context.read, sorted(folder.glob("*.repo"))))
    found = {}
    for name, section in re.findall(r"(?m)^\[(.+)\](.*(?:\n(?!\[).*)*)", text):
        # Where a list of mirrors is used, the base URL is there as a comment.
        base = re.search(r"(?m)^#? ?baseurl *= *(https?://\S+)", section)
        if base and not re.search(r"(?mi)^enabled *= *(0|false|no)", section):
            found[name] = (base[1], section)
    return found


def _sources(context: Context) -> list[Source]:
    repositories = _repositories(context)

    def form(context: Context, source: Source, mirror: Mirror) -> Switch:
        options = []
        for name, (url, section) in repositories.items():
            if url in source.urls:
                lists = re.findall(r"(?m)^(metalink|mirrorlist) *=", section)
                options += [f"--setopt={name}.{each}=" for each in lists]
                options.append(f"--setopt={name}.baseurl={mirror.of(url)}")
        return Switch(edited(context.step, last=options))

    login = r"(?m)^(password|sslclientcert) *="
    with_login = {url for url, section in repositories.values() if re.search(login, section)}
    groups = grouped(DISTRIBUTIONS, (url for url, _ in repositories.values()))
    groups.sort(key=lambda group: not is_public(DISTRIBUTIONS, group[0]))
    return [
        Source(DISTRIBUTIONS.key, group, form, credentials=not with_login.isdisjoint(group))
        for group in groups
    ]


_DNF = Syntax(
    downloads="""install, in, reinstall, update, upgrade, up, downgrade, distro-sync, makecache,
        check-update, groupinstall, group install, builddep, download""",
    builds="search, info, list, provides, repoquery",
    writes="remove, erase, autoremove",
    valued="""-c -d -e -x --config --setopt --enablerepo --disablerepo --repo --exclude
        --releasever --installroot --destdir --downloaddir""",
    idle="-h -C --cacheonly",
    refine=packages,
)

CHANNEL = Channel(
    "dnf",
    tools=(Tool("dnf yum microdnf", _DNF, stop_signal="SIGINT", sources=_sources, retry=always),),
    upstreams=(DISTRIBUTIONS,),
)
