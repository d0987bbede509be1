"""Java packages: Maven and Gradle."""

import re

from stallguard.channels.context import Context
from stallguard.channels.search import Found, urls_in
from stallguard.channels.source import TEMPORARY_FILE, Mirror, Source, Switch, edited
from stallguard.channels.spec import Channel, Intent, Syntax, Tool, Upstream, always
from stallguard.ecosystems import gradle
from stallguard.parsing.arguments import Arguments
from stallguard.parsing.step import Role, Step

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
    neighbours=[
        "maven.google.com",
        "dl.google.com",
        "plugins.gradle.org",
        "jitpack.io",
        "repo.spring.io",
        "repository.apache.org",
        "oss.sonatype.org",
        "central.sonatype.com",
        "maven.aliyun.com",
    ],
    sample="junit/junit/4.13.2/junit-4.13.2.pom",
)

_FETCH_GOAL = r"(dependency|maven-dependency-plugin[\d.:]*):(resolve|go-offline|get|copy|sources)"
_WRITING_GOAL = r"(?i)deploy|publish|release:|upload|flyway|liquibase|migrat|jib|push"
_PHASES = "clean validate initialize compile test-compile test package verify install"
_SETTINGS_FILES = (
    "~/.m2/settings.xml",
    "$MAVEN_HOME/conf/settings.xml",
    "$M2_HOME/conf/settings.xml",
)


def _goals(intent: Intent, arguments: Arguments) -> Intent:
    """Maven and Gradle take several goals in any order."""
    wanted = [goal for goal in arguments.operands if goal != "clean"]
    if any(re.search(_WRITING_GOAL, goal) for goal in wanted):
        return Intent(Role.PROTECTED)
    if wanted and all(re.search(_FETCH_GOAL, goal) for goal in wanted):
        return Intent(Role.DOWNLOAD)
    return intent


def _only_builds(step: Step) -> bool:
    """Any other goal may run the user's program inside Maven's own process."""
    goals = step.arguments.operands
    return all(goal in _PHASES.split() or goal.startswith("dependency:") for goal in goals)


def _settings(context: Context) -> str:
    """Maven prints its settings only through a plugin, which it would first have to download."""
    step = context.step
    named = step.arguments.values("-s", "--settings", "-gs", "--global-settings")
    named += re.findall(
        r"(?:-g?s|settings)[\s=]+(\S+)", "".join(context.texts(".mvn/maven.config"))
    )
    if program := context.which(step.argv[step.program]):
        named.append(str((context.cwd / program).resolve().parent.parent / "conf/settings.xml"))
    return "".join([*map(context.read, named), *context.texts(*_SETTINGS_FILES)])


def _elements(xml: str, *names: str) -> list[str]:
    """Each element of these names that is in force, as text."""
    xml = re.sub(r"(?s)<!--.*?-->|<distributionManagement>.*?</distributionManagement>", "", xml)
    found = (each[0] for each in re.finditer(rf"(?s)<({'|'.join(names)})>.*?</\1>", xml))
    return [re.sub(r">\s+<", "><", each) for each in found if "<blocked>true" not in each]


def _sources(context: Context) -> list[Source]:
    settings, named = _settings(context), context.step.arguments.values("-f", "--file")
    poms = "".join([*map(context.read, named), *context.texts("pom.xml")])
    mirrors = _elements(settings, "mirror")
    own = urls_in(each for each in mirrors if re.search(r"\bcentral\b|[>,:]\*[<,]", each))
    others = urls_in([*mirrors, *_elements(settings + poms, "repository", "pluginRepository")])
    # Global settings leave the user's in force, but lose to a mirror that is named there.
    options = ("-s", "--settings") if own else ("-gs", "--global-settings")
    kept = "".join(_elements(settings, "localRepository", "proxies")) if own else ""

    def form(context: Context, source: Source, mirror: Mirror) -> Switch:
        # No login is stored under this id, so none is sent.
        url = mirror.of(source.urls[0]).replace("&", "&amp;")
        entry = f"<mirror><id>m</id><mirrorOf>central</mirrorOf><url>{url}</url></mirror>"
        argv = edited(context.step, [options[0], TEMPORARY_FILE], without=" ".join(options))
        return Switch(argv, file=f"<settings>{kept}<mirrors>{entry}</mirrors></settings>")

    has_login = bool(_elements(settings, "password", "httpHeaders"))
    return [Found(next(iter(own), None), others, has_login).source(CENTRAL, form)]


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
            was_fetching=lambda context: bool(gradle.missing_distribution(context)),
            retry=lambda context: gradle.only_builds(context.step),
            sources=lambda context: gradle.sources(context, CENTRAL),
        ),
    ),
    upstreams=(CENTRAL, gradle.DISTRIBUTIONS),
)
