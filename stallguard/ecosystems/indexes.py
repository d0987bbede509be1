"""What Python's installers share: package indexes and requirements files."""

import os
import re
from collections.abc import Iterator, Sequence

from stallguard.channels.common import on_campuses
from stallguard.channels.context import Context
from stallguard.channels.learned import Learned
from stallguard.channels.search import Found, grouped, is_public, matches, may_be_private, urls_in
from stallguard.channels.source import (
    TEMPORARY_FILE,
    Form,
    Mirror,
    Source,
    Switch,
    replaced,
    sed_script,
)
from stallguard.channels.spec import Upstream
from stallguard.ecosystems import git_source, http
from stallguard.parsing.hosts import is_web

_PIPS_RECORD = "_internal/models/index.py"
_OTHER_PUBLIC = ("pypi.nvidia.com", "pypi.ngc.nvidia.com", "data.pyg.org", "www.piwheels.org")


def _from_pip(template: str, *others: str) -> Learned:
    """The template, filled from pip's own record of PyPI. Without that, only the others."""

    def ask(context: Context) -> list[str]:
        import importlib.util
        import runpy

        # The file is run by itself, since importing pip would change our caller's logging.
        spec = importlib.util.find_spec("pip")
        path = os.path.join(os.path.dirname((spec and spec.origin) or os.devnull), _PIPS_RECORD)
        try:
            return [template.format_map(runpy.run_path(path))]
        except (OSError, ImportError, LookupError, AttributeError):
            return []

    return Learned(ask, *others)


# The universities copy from one another and lag together, so a company's mirror comes second.
PYPI = Upstream(
    "pip",
    public=_from_pip("{PyPI.simple_url}", "https://pypi.python.org/simple"),
    file_hosts=_from_pip("https://{PyPI.file_storage_domain}/packages"),
    mirrors=(
        "https://pypi.tuna.tsinghua.edu.cn/simple",
        "https://mirrors.aliyun.com/pypi/simple",
        "https://mirrors.ustc.edu.cn/pypi/simple",
        "https://mirrors.cloud.tencent.com/pypi/simple",
        "https://mirrors.huaweicloud.com/repository/pypi/simple",
    ),
    known_mirrors=(
        *on_campuses("pypi/web/simple"),
        "https://pypi.mirrors.ustc.edu.cn/simple",
        "https://repo.huaweicloud.com/repository/pypi/simple",
        "https://mirrors.tencent.com/pypi/simple",
        "https://mirrors.163.com/pypi/simple",
        "https://mirror.baidu.com/pypi/simple",
        "https://pypi.douban.com/simple",
        "https://pypi.doubanio.com/simple",
    ),
    neighbours=_from_pip("{TestPyPI.netloc}", *_OTHER_PUBLIC),
    sample="six/",
    serves_html=True,
)
# A PyPI mirror has packages of the same names, but they are other builds.
TORCH = Upstream(
    "torch",
    public=("https://download.pytorch.org/whl",),
    mirrors=("https://mirror.sjtu.edu.cn/pytorch-wheels",),
    example="https://download.pytorch.org/whl/cpu",
    sample="torchaudio/",
    serves_html=True,
)

MAX_REQUIREMENTS_FILES = 100

_LIST_OPTIONS = """-r --requirement --requirements --with-requirements -c --constraint --constraints
    --override --overrides"""
_LIST_VERBS = ("pip sync", "pip compile")  # Their operands are such files too.
# pip accepts abbreviations of these options.
_INDEX_LINE = r"(?<=-)(?:i|pypi).*"
_EXTRA_LINE = r"(?<=-)(?:ext|f).*"
_LIST_SETTING = r"(?im)^(?:build.)?(?:constraint|requirement|override)s?\s*=\s*(.+)"
_NAME = r"(?m)^\s*([A-Za-z0-9][\w.-]*)\s*(?:[\[=<>~!;\\#].*|@[\w.]+)?$"
_PIN = r"(?m)^\s*([A-Za-z0-9][\w.-]*)\s*(?:\[.*\])?\s*(?:[=>~]=|@)\s*(\d+(?:\.\d+)*)"


def sources(context: Context, found: Found, form: Form | None) -> list[Source]:
    """The indexes in `found`, and whatever the step's requirements name. Likeliest first."""
    configured = " ".join(re.findall(_LIST_SETTING, found.text)).split()
    lists = dict(requirements_files(context, configured))
    files = "\n".join(lists.values()).replace("\\\n", " ")
    remote = [http.file_source(name) for name in lists if is_web(name)]
    # A list that cannot be read here may name private packages or indexes.
    is_hidden = any(
        re.match(r"-$|/dev/|/proc/|.*\$", name)
        or (is_web(name) and not is_public(http.GITHUB_FILES, name))
        for name in lists
    )
    index_lines, extra_lines = matches(_INDEX_LINE, files), matches(_EXTRA_LINE, files)
    primary = urls_in(index_lines)[-1:] or [found.primary or PYPI.public[0]]
    arguments = context.step.arguments
    indexes = [
        *([] if arguments.has("--no-index") else primary),
        *found.extra,
        *urls_in(extra_lines),
    ]

    operands = [] if context.step.verb in _LIST_VERBS else arguments.operands
    typed = "\n".join([*operands, *arguments.values("-e", "--editable", "--from", "--spec")])
    names = list(map(_normalized, re.findall(_NAME, f"{typed}\n{files}")))
    pins = re.findall(_PIN, f"{typed}\n{files}")
    torch = [name for name in names if name.startswith("torch")]
    common = Source(
        PYPI.key,
        form=form and _through_files(form),
        credentials=found.credentials,
        pins=tuple((f"{_normalized(name)}/", version) for name, version in pins),
        known=found.known
        and not is_hidden
        and not any("$" in line for line in index_lines + extra_lines),
        # Every index is asked for every name, so a mirror would learn the private ones too.
        private=any(may_be_private(PYPI, url) and may_be_private(TORCH, url) for url in indexes),
    )
    listed = []
    for urls in grouped(PYPI, indexes):
        is_torch = is_public(TORCH, urls[0])
        wanted = (torch or ["torchaudio"]) if is_torch else names
        sample = "" if urls[0].endswith(".html") else f"{wanted[0]}/" if wanted else None
        key = TORCH.key if is_torch else PYPI.key
        listed.append(common._replace(key=key, urls=urls, sample=sample))
    if torch:
        listed.sort(key=lambda source: source.key != TORCH.key)
    named = [line for line in files.splitlines() if not re.match(r"\s*(#|-(?!e|-editable))", line)]
    return [*_direct(context, typed), *listed, *remote, *_direct(context, "\n".join(named))]


def _normalized(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def requirements_files(context: Context, more: Sequence[str] = ()) -> Iterator[tuple[str, str]]:
    """The files that a step names, and those that they name, each with its text."""
    arguments = context.step.arguments
    operands = arguments.operands if context.step.verb in _LIST_VERBS else ()
    waiting = [*arguments.values(*_LIST_OPTIONS.split()), *operands, *more]
    for _, name in zip(range(MAX_REQUIREMENTS_FILES), waiting, strict=False):
        yield name, (text := context.read(name))
        folder = os.path.dirname(name)
        waiting += [
            each if is_web(each) else os.path.join(folder, each) for each in _included(text)
        ]


def _included(text: str) -> Sequence[str]:
    return re.findall(r"(?m)^\s*(?:-[rc]|--(?:req|con)\w*(?=[ =]))[ =\\\n]*(\S+)", text)


def _direct(context: Context, requirements: str) -> Iterator[Source]:
    """Requirements that are given by their URL. No index has a say in where they come from."""
    for url in re.findall(r"(?<![#\w])(?:git\+\w+|https?)://[^\s;]+", requirements):
        if url.startswith("git+"):
            yield git_source.dependency(context, url)
        else:
            yield http.file_source(url.partition("#")[0])._replace(form=_through_files(_in_words))


def _in_words(context: Context, source: Source, mirror: Mirror) -> Switch:
    return Switch(replaced(context.step.argv, source, mirror))


def _through_files(form: Form) -> Form:
    """An address in a requirements file overrides every option, so an edited copy is used."""

    def switch(context: Context, source: Source, mirror: Mirror) -> Switch | None:
        found = form(context, source, mirror)
        files = dict(requirements_files(context))
        holding = [name for name, text in files.items() if any(u in text for u in source.urls)]
        if not found or not holding:
            return found
        name, *others = holding
        # A copy would not find the files that it includes.
        if others or name not in found.argv or _included(files[name]):
            return None
        if b"\0" in (context.cwd / name).read_bytes():  # sed cannot edit UTF-16.
            return None
        argv = tuple(TEMPORARY_FILE if word == name else word for word in found.argv)
        copy = sed_script({url: mirror.of(url) for url in source.urls}, name)
        return found._replace(argv=argv, setup=f"f=$(mktemp); sed {copy} >{TEMPORARY_FILE}; ")

    return switch
