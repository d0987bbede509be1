"""Hugging Face: its command line, and Python programs that use its libraries."""

import re

from stallguard.channels.common import configured
from stallguard.channels.context import Context
from stallguard.channels.source import Source
from stallguard.channels.spec import Channel, Syntax, Tool, Upstream, always

HUB = Upstream(
    "huggingface",
    # Not learned from a tool: curl and git fetch from here where none is installed.
    public=("https://huggingface.co", "https://hf.co"),
    mirrors=("https://hf-mirror.com",),
    # Xet would fetch the weights from the hub's own storage, whatever the endpoint.
    variables=("HF_ENDPOINT", "HF_HUB_DISABLE_XET=1", "HF_HUB_DISABLE_IMPLICIT_TOKEN=1"),
    file_hosts=("https://cas-bridge.xethub.hf.co", "https://cdn-lfs.hf.co"),
    sample="api/models/openai-community/gpt2",
)

# These libraries download from the hub, and all of them follow HF_ENDPOINT.
_LIBRARIES = (
    r"\b(huggingface_hub|transformers|diffusers|datasets|sentence_transformers|timm|peft|vllm"
    r"|faster_whisper|from_pretrained|snapshot_download|hf_hub_download)\b"
)
_TOKEN_FILES = (
    "$HF_TOKEN_PATH",
    "$HF_HOME/token",
    "$XDG_CACHE_HOME/huggingface/token",
    "~/.cache/huggingface/token",
)


def _sources(context: Context) -> list[Source]:
    token = context.variable("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN") or context.texts(*_TOKEN_FILES)
    is_withheld = context.variable("HF_HUB_DISABLE_IMPLICIT_TOKEN").lower() in ("1", "true")
    source = configured(context, HUB)
    if token and not is_withheld:
        source = source._replace(credentials=True, advice="tools.huggingface.withoutToken")
    return [source]


def _script_sources(context: Context) -> list[Source]:
    """A Python program is taken to be using the hub if it or its own modules name a library."""
    step = context.step
    if step.tool not in ("python", "pythonw", "py"):
        return []
    words = step.argv[step.start :]
    scripts = [context.cwd / word for word in words if word.endswith(".py")][:1]
    code = "\n".join([*words, *map(context.read, scripts)])
    folder = scripts[0].parent if scripts else context.cwd
    modules = re.findall(r"(?m)^\s*(?:-m\n|(?:from|import) +)([\w.]+)", code)
    code += "".join(context.read(folder / f"{name.replace('.', '/')}.py") for name in set(modules))
    if not re.search(_LIBRARIES, code):
        return []
    # HF_HUB_DISABLE_IMPLICIT_TOKEN does not hold back a token that the program passes itself.
    has_token = re.search(r"\b(use_auth_)?token\s*=(?!\s*(False|None))|\blogin\(", code) is not None
    (source,) = _sources(context)
    return [source._replace(name="Hugging Face", credentials=source.credentials or has_token)]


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
    variables=r"HF_",
    tools=(
        Tool(
            "hf huggingface-cli",
            _HF,
            aliases="huggingface_hub.cli.hf huggingface_hub.commands.huggingface_cli",
            python=True,
            stop_signal="SIGINT",
            sources=_sources,
            retry=always,
        ),
    ),
    upstreams=(HUB,),
    script_sources=_script_sources,
)
