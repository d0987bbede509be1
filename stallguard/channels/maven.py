"""Java packages: Maven and Gradle."""

import re
import shlex
from typing import TYPE_CHECKING

from stallguard.channels.search import Search
from stallguard.channels.source import Mirror, Source, Switch, edited
from stallguard.channels.spec import Channel, Syntax, Tool, Upstream, Verdict, always
from stallguard.parsing.arguments import Arguments
from stallguard.parsing.step import Role, Step, Word

if TYPE_CHECKING:
    from stallguard.channels.context import Context

CENTRAL = Upstream(
    "maven",
    public=("https://repo.maven.apache.org/maven2", "https://repo1.maven.org/maven2"),
    mirrors=(
        "https://maven.aliyun.com/repository/public/",
        "https://repo.huaweicloud.com/repository/maven/",
        "https://mirrors.cloud.tencent.com/nexus/repository/maven-public/",
    ),
    known_mirrors=(
        "https://maven.aliyun.com/repository/central",
        "https://maven.aliyun.com/nexus/content/groups/public",
    ),
    sample="junit/junit/4.13.2/junit-4.13.2.pom",
)

_FETCH_GOAL = r"(dependency|maven-dependency-plugin[\d.:]*):(resolve|go-offline|get|copy|sources)"
_WRITING_GOAL = r"(?i)deploy|publish|release:|upload|flyway|liquibase|migrat|jib|push"
_PHASES = "clean validate initialize compile test-compile test package verify install"
_SETTINGS = Search(
    files=("~/.m2/settings.xml", "pom.xml"),
    extra=r".*<(mirror|repository)>(?s:.*?)</\1>",
    secret=".*<password>",
)


def _goals(verdict: Verdict, arguments: Arguments) -> Verdict:
    """Maven and Gradle take several goals in any order."""
    wanted = [goal for goal in arguments.operands if goal != "clean"]
    if any(re.search(_WRITING_GOAL, goal) for goal in wanted):
        return Verdict(Role.PROTECTED)
    if wanted and all(re.search(_FETCH_GOAL, goal) for goal in wanted):
        return Verdict(Role.DOWNLOAD)
    return verdict


def _only_builds(step: Step) -> bool:
    """Any other goal may run the user's program inside Maven's own process."""
    goals = step.arguments.operands
    return all(goal in _PHASES.split() or goal.startswith("dependency:") for goal in goals)


def _sources(context: "Context") -> list[Source]:
    return _SETTINGS.sources(context, CENTRAL, _switch)


def _switch(context: "Context", source: Source, mirror: Mirror) -> Switch:
    url = mirror.of(source.urls[0]).replace("&", "&amp;")
    entry = f"<id>m</id><mirrorOf>central</mirrorOf><url>{url}</url>"
    settings = f"<settings><mirrors><mirror>{entry}</mirror></mirrors></settings>"
    argv = edited(context.step, first=["-s", Word("$f")], without="-s --settings")
    return Switch(argv, setup=f"f=$(mktemp); echo {shlex.quote(settings)} >$f; ")


_MAVEN = Syntax(
    builds="*",
    valued="""-f -s -gs -t -P -pl -rf -T -l -D -b --file --settings --global-settings --projects
            --activate-profiles --resume-from --threads --log-file --define""",
    idle="-h -v -o --offline",
    style="long",
    refine=_goals,
)
_GRADLE = Syntax(
    builds="*",
    valued="-p -b -x -I -g -D -P --project-dir --exclude-task --init-script --tests --console",
    idle="-h -v --offline",
    refine=_goals,
)

CHANNEL = Channel(
    "maven",
    tools=(
        Tool(
            "mvn mvnw",
            _MAVEN,
            aliases="""org.codehaus.plexus.classworlds.launcher.launcher
                org.apache.maven.wrapper.mavenwrappermain""",
            fetches=_only_builds,
            sources=_sources,
        ),
        Tool("mvnd", _MAVEN, daemon=always, sources=_sources),
        Tool(
            "gradle gradlew",
            _GRADLE,
            aliases="org.gradle.wrapper.gradlewrappermain org.gradle.launcher.gradlemain",
            daemon=always,
        ),
    ),
    upstreams=(CENTRAL,),
)
