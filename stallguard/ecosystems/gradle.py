"""Gradle, which belongs to the maven channel."""

import re

from stallguard.channels.context import Context
from stallguard.channels.search import Lookup, is_public
from stallguard.channels.source import (
    TEMPORARY_FILE,
    Edit,
    Mirror,
    Source,
    Switch,
    edited,
)
from stallguard.channels.spec import Upstream
from stallguard.parsing.hosts import host_of
from stallguard.parsing.step import Step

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
_SETTINGS = Lookup(
    files=tuple(
        f"{name}.gradle{suffix}"
        for name in ("settings", "build", "~/.gradle/init")
        for suffix in ("", ".kts")
    ),
    extra=r".*\b(?:url|setUrl|maven)\b.*",
    secret=r".*\bcredentials\b",
)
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


def sources(context: Context, central: Upstream) -> list[Source]:
    project = context.within("-p", "--project-dir")
    found = _SETTINGS.run(project)
    urls = [url for url in found.extra if host_of(url) not in central.neighbours]
    first = None if "mavenCentral" in found.text else next(iter(urls), None)
    copy = next((url for url in found.extra if is_public(central, url)), first)
    repository = found._replace(primary=copy).source(central, _switch)
    return [*missing_distribution(context), repository]


def missing_distribution(context: Context) -> list[Source]:
    """Before it builds anything, the wrapper downloads the version of Gradle that it names."""
    is_wrapper = re.search("(?i)gradlew|wrapper", " ".join(context.step.argv[: context.step.start]))
    file = context.nearest(_PROPERTIES)
    if not is_wrapper or not file:
        return []
    named = re.search(r"(?m)^distributionUrl *= *(\S+)/([^/\s]+)\.zip", context.read(file))
    home = context.paths("$GRADLE_USER_HOME") or context.paths("~/.gradle")
    if not named or any(home[0].glob(f"wrapper/dists/{named[2]}/*/*.ok")):
        return []

    def form(context: Context, source: Source, mirror: Mirror) -> Switch:
        return Switch(context.step.argv, edit=Edit([file], {named[1]: mirror.of(source.urls[0])}))

    url = named[1].replace("\\", "")
    source = Source(DISTRIBUTIONS.key, (url,), form, f"{named[2]}.zip", exact=True, name="Gradle")
    return [source._replace(advice="tools.gradle.keepMirror")]


def _switch(context: Context, source: Source, mirror: Mirror) -> Switch:
    url = source.urls[0]
    pattern = "repo1?.maven.(apache.)?org" if re.search(r"\.maven\.", url) else url.rstrip("/")
    script = _INIT_SCRIPT % (pattern, mirror.of(url))
    return Switch(edited(context.step, first=["-I", TEMPORARY_FILE]), file=script)
