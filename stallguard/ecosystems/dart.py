"""Dart's packages, and Flutter's own artifacts."""

from stallguard.channels.context import Context
from stallguard.channels.search import user_files
from stallguard.channels.source import Mirror, Source, Switch
from stallguard.channels.spec import Channel, Syntax, Tool, Upstream, always
from stallguard.parsing.hosts import host_of

# One key, because Flutter needs both: a mirror's packages, and the artifacts that go with them.
_STORAGE = {
    "https://pub.flutter-io.cn": "https://storage.flutter-io.cn",
    "https://mirrors.tuna.tsinghua.edu.cn/dart-pub": "https://mirrors.tuna.tsinghua.edu.cn/flutter",
}
PUB = Upstream(
    "pub",
    public=("https://pub.dev", "https://pub.dartlang.org"),
    mirrors=tuple(_STORAGE),
    sample="api/packages/path",
)


def _sources(context: Context) -> list[Source]:
    url = context.variable("PUB_HOSTED_URL") or PUB.public[0]
    tokens = "".join(context.texts(*user_files("dart/pub-tokens.json")))
    return [Source(PUB.key, (url,), _switch, credentials=f"//{host_of(url)}" in tokens)]


def _switch(context: Context, source: Source, mirror: Mirror) -> Switch:
    env = {"PUB_HOSTED_URL": mirror.of(source.urls[0])}
    if context.step.tool == "flutter" and mirror.listed in _STORAGE:
        env["FLUTTER_STORAGE_BASE_URL"] = _STORAGE[mirror.listed]
    return Switch(context.step.argv, env, may_record=True)


_DART = Syntax(
    downloads="pub get, pub add, pub upgrade, pub downgrade, pub global activate, pub cache add",
    builds="pub outdated, create",
    writes="pub publish",
    valued="-C --directory",
    idle="-h --offline",
    source="PUB_HOSTED_URL",
)
_FLUTTER = _DART._replace(
    downloads=f"{_DART.downloads}, packages get, precache", builds=f"{_DART.builds}, build, doctor"
)

CHANNEL = Channel(
    "dart",
    tools=(
        Tool("dart", _DART, sources=_sources, retry=always, lock_files="pubspec.lock"),
        Tool("flutter", _FLUTTER, sources=_sources),
    ),
    upstreams=(PUB,),
    is_helper=lambda step: step.tool in ("dart", "dartvm", "dartaotruntime"),
)
