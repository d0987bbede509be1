"""Container images: Docker, Podman and their relatives."""

import re

from stallguard.channels.context import Context
from stallguard.channels.source import Mirror, Source, Switch
from stallguard.channels.spec import Channel, Intent, Syntax, Tool, Upstream, always
from stallguard.parsing.arguments import Arguments
from stallguard.parsing.hosts import host_of
from stallguard.parsing.step import Role, Step

_HUB = "docker.io"
_REGISTRIES = f"{_HUB} ghcr.io quay.io registry.k8s.io gcr.io mcr.microsoft.com nvcr.io"


def _layouts(mirror: str, url: str) -> list[str]:
    """A mirror with no place for the registry's name holds only Docker Hub."""
    if "{host}" not in mirror and host_of(url) != _HUB:
        return []
    return [mirror if "{" in mirror else f"{mirror.rstrip('/')}/{{path}}"]


IMAGES = Upstream(
    "docker",
    public=tuple(f"https://{host}" for host in _REGISTRIES.split()),
    mirrors=("https://m.daocloud.io/{host}/{path}", "https://docker.1panel.live/{path}"),
    any_tool=False,
    layouts=_layouts,
    sample="/v2/",
    ok_statuses=(200, 401),  # A registry greets a client by asking for a token.
)

_LOGIN_FILES = (
    *("$DOCKER_CONFIG/config.json", "~/.docker/config.json", "$REGISTRY_AUTH_FILE"),
    *("$XDG_RUNTIME_DIR/containers/auth.json", "~/.config/containers/auth.json"),
)


def _image(intent: Intent, arguments: Arguments) -> Intent:
    """An image's first part is a registry only if it looks like a host."""
    name = "".join(arguments.operands[:1]).removeprefix("docker://")
    named = intent.role is Role.DOWNLOAD and re.match(r"([^/]*[.:][^/]*|localhost)/", name)
    return intent._replace(url=name) if named else intent


def _sources(context: Context) -> list[Source]:
    step = context.step
    is_pull = step.verb in ("pull", "image pull") and "compose" not in step.tool
    if not is_pull or len(step.arguments.operands) != 1:
        return [Source(None, advice="tools.docker.noForm")]
    name = step.arguments.operands[0].removeprefix("docker://")
    if not step.host:
        name = f"{_HUB}/{name}"
    name = re.sub(rf"^{_HUB}/(?=[^/]*$)", f"{_HUB}/library/", name)
    # Docker Hub's official images are public, whoever is logged in.
    files = (*(f"{each}/config.json" for each in step.arguments.values("--config")), *_LOGIN_FILES)
    logins = "" if name.startswith(f"{_HUB}/library/") else "".join(context.texts(*files))
    has_login = name.partition("/")[0] in logins or step.arguments.has("--authfile", "--creds")
    return [Source(IMAGES.key, (f"https://{name}",), _switch, credentials=has_login)]


def _switch(context: Context, source: Source, mirror: Mirror) -> Switch:
    step = context.step
    image, renamed = step.arguments.operands[0], mirror.of(source.urls[0]).partition("://")[2]
    argv = tuple(renamed if word == image else word for word in step.argv)
    tag = (*step.argv[: step.start], "tag", renamed, image)
    return Switch(argv, then=() if "@" in image else (tag,))  # A digest cannot be a tag.


def _is_remote_client(step: Step, platform: str) -> bool:
    """Outside Linux, Podman only passes commands to a virtual machine."""
    options = step.arguments.has("--remote", "-r", "--connection", "-c", "--url")
    variables = not step.env.keys().isdisjoint(("CONTAINER_HOST", "CONTAINER_CONNECTION"))
    return platform != "linux" or step.tool == "podman-remote" or options or variables


_DOCKER_VALUED = """-H -c -l -f -p --host --context --config --log-level --platform --file --profile
    --project-name --project-directory --env-file --policy --progress --parallel --ansi --arch --os
    --authfile --creds --namespace --connection --tlscacert --tlscert --tlskey
    --root --runroot --storage-driver --url"""
_DOCKER = Syntax(
    downloads="pull, image pull, compose pull",
    builds="""build, run, create, buildx build, buildx bake, image build, container run,
            compose up, compose build, compose run, compose create, manifest inspect, search""",
    writes="push, image push, compose push, manifest push, buildx build --push, build --push",
    valued=_DOCKER_VALUED,
    refine=_image,
)
_COMPOSE = Syntax(
    downloads="pull", builds="up, build, run, create", writes="push", valued=_DOCKER_VALUED
)

CHANNEL = Channel(
    "docker",
    tools=(
        Tool("docker nerdctl", _DOCKER, daemon=always, sources=_sources),
        Tool("podman podman-remote", _DOCKER, daemon=_is_remote_client, sources=_sources),
        Tool("buildah", _DOCKER, sources=_sources),
        Tool("docker-compose", _COMPOSE, daemon=always, sources=_sources),
        Tool("podman-compose", _COMPOSE, daemon=_is_remote_client, sources=_sources),
    ),
    upstreams=(IMAGES,),
    is_helper=lambda step: step.tool in ("docker-compose", "docker-buildx"),
)
