"""ModelScope and Ollama. Neither has a public mirror."""

from typing import TYPE_CHECKING

from stallguard.channels.source import Source
from stallguard.channels.spec import Channel, Syntax, Tool, always

if TYPE_CHECKING:
    from stallguard.channels.context import Context

_MODELSCOPE = {
    "en": "Run it again, since it resumes. If HTTPS_PROXY is set, try without it: ModelScope is in "
    "mainland China. The same model may also be on Hugging Face.",
    "zh": "重新运行即可续传。若设置了 HTTPS_PROXY，可去掉再试：ModelScope 在中国大陆。"
    "同一模型在 Hugging Face 上可能也有。",
}
_OLLAMA = {
    "en": "Run it again, since it resumes. The server does the downloading, so HTTPS_PROXY has to "
    "be set for `ollama serve`, and not for this command.",
    "zh": "重新运行即可续传。下载由服务端完成，因此 HTTPS_PROXY 要设给 `ollama serve`，"
    "而不是这条命令。",
}


def _modelscope(context: "Context") -> list[Source]:
    domain = context.variable("MODELSCOPE_DOMAIN") or "www.modelscope.cn"
    return [
        Source(None, (domain if "://" in domain else f"https://{domain}",), advice=(_MODELSCOPE,))
    ]


def _ollama(context: "Context") -> list[Source]:
    host, slash, _ = "".join(context.step.arguments.operands[:1]).partition("/")
    registry = host if slash and "." in host else "registry.ollama.ai"
    return [Source(None, (f"https://{registry}",), advice=(_OLLAMA,))]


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
