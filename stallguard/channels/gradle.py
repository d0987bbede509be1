"""Gradle, which belongs to the maven channel."""

import os
import re
import shlex
from typing import TYPE_CHECKING

from stallguard.channels.search import Search, is_public
from stallguard.channels.source import Mirror, Source, Switch, edited, editing_file
from stallguard.channels.spec import Upstream
from stallguard.parsing.step import Step, Word

if TYPE_CHECKING:
    from stallguard.channels.context import Context

DISTRIBUTIONS = Upstream(
    "gradle",
    public=("https://services.gradle.org/distributions",),
    mirrors=("https://mirrors.cloud.tencent.com/gradle",),
    sample="gradle-8.5-bin.zip",
)

_BUILD_TASK = (
    r"(.*:)?(clean|build|jar|war|classes|testClasses|(compile|assemble|bundle)\w*|check|test"
    r"|dependencies|buildEnvironment|wrapper|tasks|help)"
)
_PROPERTIES = "gradle/wrapper/gradle-wrapper.properties"
_SETTINGS = Search(
    files=tuple(
        f"{name}.gradle{suffix}"
        for name in ("settings", "build", "~/.gradle/init")
        for suffix in ("", ".kts")
    ),
    extra=r".*\b(?:url|setUrl|maven)\b.*",
    secret=r".*\bcredentials\b",
)
_KEEP_MIRROR = {
    "en": f"Gradle caches by URL, so later builds need the mirror in {_PROPERTIES} too.",
    "zh": f"Gradle 按地址缓存，之后的构建也需要在 {_PROPERTIES} 中使用该镜像。",
}
# An init script that moves each repository whose address matches a pattern.
_INIT_SCRIPT = (
    "def m={if(it.hasProperty('url')&&it.url=~'%s')it.url='%s'};"
    "beforeSettings{it.dependencyResolutionManagement.repositories.all m};"
    "allprojects{repositories.all m;buildscript.repositories.all m}"
)


def only_builds(step: Step) -> bool:
    """Any other task may run the user's program."""
    return all(re.fullmatch(_BUILD_TASK, task) for task in step.arguments.operands)


def runs_daemon(step: Step, child: Step) -> bool:
    return only_builds(step) and any(word.endswith(".GradleDaemon") for word in child.argv)


def sources(context: "Context", central: Upstream) -> list[Source]:
    project = context.within("-p", "--project-dir")
    found = _SETTINGS.run(project)
    # Each repository is asked in turn, so a mirror of Maven Central would see private names too.
    known = ("maven.google.com", "dl.google.com", "plugins.gradle.org", "jitpack.io")
    extra = [url for url in found.extra if not any(f"//{host}" in url for host in known)]
    first = next((url for url in extra if is_public(central, url)), None)
    if extra and not first and "mavenCentral" not in found.text:
        first = extra[0]
    repository = found._replace(primary=first, extra=extra).source(central, _switch)
    return [*_missing_distribution(context), repository]


def _missing_distribution(context: "Context") -> list[Source]:
    """Before it builds anything, the wrapper downloads the version of Gradle that it names."""
    is_wrapper = re.search("(?i)gradlew|wrapper", " ".join(context.step.argv[: context.step.start]))
    file = next((path for path in context.paths(_PROPERTIES) if path.is_file()), None)
    if not is_wrapper or not file:
        return []
    named = re.search(r"(?m)^distributionUrl *= *(\S+)/([^/\s]+)\.zip", context.read(file))
    home = context.paths("$GRADLE_USER_HOME") or context.paths("~/.gradle")
    if not named or any(home[0].glob(f"wrapper/dists/{named[2]}/*/*.ok")):
        return []

    def form(context: "Context", source: Source, mirror: Mirror) -> Switch:
        swap = {named[1]: mirror.of(source.urls[0])}
        setup = editing_file(os.path.relpath(file, context.cwd), swap)
        return Switch(context.step.argv, setup=setup, cautions=(_KEEP_MIRROR,))

    url = named[1].replace("\\", "")
    return [Source(DISTRIBUTIONS.key, (url,), form, f"{named[2]}.zip", exact=True, name="Gradle")]


def _switch(context: "Context", source: Source, mirror: Mirror) -> Switch:
    url = source.urls[0]
    pattern = "repo1?.maven.(apache.)?org" if re.search(r"\.maven\.", url) else url.rstrip("/")
    script = (_INIT_SCRIPT % (pattern, mirror.of(url))).replace("'", '"')
    setup = f"f=$(mktemp); echo {shlex.quote(script)} >$f; "
    return Switch(edited(context.step, first=["-I", Word("$f")]), setup=setup)
