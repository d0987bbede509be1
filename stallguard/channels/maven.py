"""Java packages: Maven and Gradle."""

import re
import shlex
from typing import TYPE_CHECKING

from stallguard.channels import gradle
from stallguard.channels.search import Found, urls_in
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
_BY_HAND = {
    "en": "Write a temporary settings.xml in which {{mirror}} is the mirror of `central`, and pass "
    "it with -s.",
    "zh": "写一个临时的 settings.xml，把 {{mirror}} 设为 `central` 的镜像，再用 -s 传入。",
}
_PHASES = "clean validate initialize compile test-compile test package verify install"
_SETTINGS_FILES = (
    "~/.m2/settings.xml",
    "$MAVEN_HOME/conf/settings.xml",
    "$M2_HOME/conf/settings.xml",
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
    """Maven prints its settings only through a plugin, which it would first have to download."""
    arguments = context.step.arguments
    words = "".join(context.texts(".mvn/maven.config")[:1])
    named = arguments.values("-s", "--settings", "-gs", "--global-settings")
    named += re.findall(r"(?:-g?s|settings)[\s=]+(\S+)", words)
    files = [*map(context.read, named), *context.texts(*_SETTINGS_FILES)]
    if program := context.which(context.step.argv[context.step.program]):
        files.append(
            context.read((context.cwd / program).resolve().parents[1] / "conf/settings.xml")
        )
    poms = [*map(context.read, arguments.values("-f", "--file")), *context.texts("pom.xml")]
    settings, pom = (re.sub(r"(?s)<!--.*?-->", "", "".join(texts)) for texts in (files, poms))
    pom = re.sub(r"(?s)<distributionManagement>.*?</distributionManagement>", "", pom)

    mirrors = [
        m for m in re.findall(r"(?s)<mirror>.*?</mirror>", settings) if "<blocked>true" not in m
    ]
    own = urls_in(each for each in mirrors if re.search(r"\bcentral\b|[>,:]\*[<,]", each))
    others = re.findall(r"(?si)<(?:plugin)?repository>.*?</(?:plugin)?repository>", settings + pom)
    others += mirrors
    found = Found(
        next(iter(own), None),
        [url for url in urls_in(others) if url not in own],
        "<password>" in settings,
        True,
        "",
    )
    # Global settings leave the user's in force, but lose to a mirror that is named there.
    option = "-s" if own else "-gs"

    def form(context: "Context", source: Source, mirror: Mirror) -> Switch:
        # No login is stored under this id, so none is sent.
        url = mirror.of(source.urls[0]).replace("&", "&amp;")
        entry = f"<id>m</id><mirrorOf>central</mirrorOf><url>{url}</url>"
        kept = re.findall(
            r"(?s)<(?:localRepository|proxies)>.*?</(?:localRepository|proxies)>", settings
        )
        others = re.sub(r">\s+<", "><", "".join(kept if own else ()))
        text = f"<settings>{others}<mirrors><mirror>{entry}</mirror></mirrors></settings>"
        without = "-s --settings" if own else "-gs --global-settings"
        argv = edited(context.step, first=[option, Word("$f")], without=without)
        return Switch(argv, setup=f"f=$(mktemp); echo {shlex.quote(text)} >$f; ")

    return [found.source(CENTRAL, form)._replace(by_hand=_BY_HAND)]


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
            retry=lambda context: _only_builds(context.step),
            sources=_sources,
        ),
        Tool("mvnd", _MAVEN, daemon=always, sources=_sources),
        Tool(
            "gradle gradlew",
            _GRADLE,
            aliases="""org.gradle.wrapper.gradlewrappermain org.gradle.launcher.gradlemain
                gradle-wrapper gradle-launcher gradle-gradle-cli-main""",
            daemon=always,
            fetches=gradle.only_builds,
            runs_script=gradle.runs_daemon,
            retry=lambda context: gradle.only_builds(context.step),
            sources=lambda context: gradle.sources(context, CENTRAL),
        ),
    ),
    upstreams=(CENTRAL, gradle.DISTRIBUTIONS),
)
