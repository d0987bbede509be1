"""Model hubs: Hugging Face, ModelScope and Ollama."""

from typing import TYPE_CHECKING

from stallguard.channels.common import repeatable
from stallguard.channels.source import Source, variables
from stallguard.channels.spec import Channel, Syntax, Tool, Upstream

if TYPE_CHECKING:
    from stallguard.channels.context import Context

HUB = Upstream(
    "huggingface",
    public=("https://huggingface.co", "https://hf.co"),
    mirrors=("https://hf-mirror.com",),
    sample="api/models/openai-community/gpt2",
)

# Xet would fetch the weights from the hub's own storage, whatever the endpoint.
_FORM = variables("HF_ENDPOINT", "HF_HUB_DISABLE_XET=1", "HF_HUB_DISABLE_IMPLICIT_TOKEN=1")
_TOKEN_FILES = (
    "$HF_TOKEN_PATH",
    "$HF_HOME/token",
    "$XDG_CACHE_HOME/huggingface/token",
    "~/.cache/huggingface/token",
)


def _sources(context: "Context") -> list[Source]:
    token = context.variable("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN") or context.texts(*_TOKEN_FILES)
    is_sent = bool(token) and context.variable("HF_HUB_DISABLE_IMPLICIT_TOKEN") != "1"
    endpoint = context.variable("HF_ENDPOINT") or HUB.public[0]
    return [Source(HUB.key, (endpoint,), _FORM, credentials=is_sent)]


_HF = Syntax(
    downloads="download",
    writes="upload, upload-large-folder, repo, repo-files",
    valued="""--repo-type --revision --include --exclude --cache-dir --local-dir --token
            --max-workers --local-dir-use-symlinks""",
    offline="HF_HUB_OFFLINE",
    source="HF_ENDPOINT",
)

CHANNEL = Channel(
    "huggingface",
    tools=(
        Tool(
            "hf huggingface-cli",
            _HF,
            aliases="huggingface_hub.cli.hf huggingface_hub.commands.huggingface_cli",
            python=True,
            stop_signal="SIGINT",
            sources=_sources,
            retry=repeatable,
        ),
    ),
    upstreams=(HUB,),
    python_libraries="huggingface_hub",
)
