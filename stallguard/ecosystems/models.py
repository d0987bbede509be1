"""ModelScope and Ollama. Neither has a public mirror."""

from stallguard.channels.context import Context
from stallguard.channels.source import Source
from stallguard.channels.spec import Channel, Syntax, Tool, always


def _modelscope(context: Context) -> list[Source]:
    domain = context.variable("MODELSCOPE_DOMAIN") or "www.modelscope.cn"
    url = domain if "://" in domain else f"https://{domain}"
    return [Source(None, (url,), advice="tools.models.modelscope")]


def _ollama(context: Context) -> list[Source]:
    host, slash, _ = "".join(context.step.arguments.operands[:1]).partition("/")
    registry = host if slash and "." in host else "registry.ollama.ai"
    return [Source(None, (f"https://{registry}",), advice="tools.models.ollama")]


CHANNEL = Channel(
    "models",
    tools=(
        Tool(
            "modelscope",
            Syntax(
                downloads="download",
                writes="upload, create",
                valued="--model --dataset --revision --local_dir --cache_dir --token --repo-type",
            ),
            aliases="modelscope.cli.cli",
            python=True,
            stop_signal="SIGINT",
            sources=_modelscope,
        ),
        Tool(
            "ollama",
            Syntax(downloads="pull", writes="push, create"),
            daemon=always,
            sources=_ollama,
        ),
    ),
)
