"""Drive WPS Lingxi's cloud agent from synchronous Python.

with Lingxi() as lingxi:
    print(lingxi.ask("Write merge sort and run it").markdown)
"""

from .accounts import AccountStatus
from .attachments import read_text
from .catalog import DEFAULT_MODEL, KNOWN_MODELS, REASONING_EFFORTS, Model
from .client import Lingxi
from .conversation import Conversation
from .display import to_html
from .errors import (
    AccountState,
    BadRequestError,
    LingxiError,
    MissingFilesWarning,
    NoSuchModelError,
    QuotaError,
    RateLimitError,
    SessionDeadError,
    TransportError,
    UnavailableError,
    UnknownError,
)
from .events import (
    Done,
    Event,
    FileSaved,
    MissingFile,
    Notice,
    Reasoning,
    Text,
    ToolCall,
    ToolStarted,
    Usage,
)
from .language import say
from .network import ca_bundle, proxy_for
from .options import DEFAULT_OUTPUT_DIR
from .render import MarkdownWriter, open_fence
from .result import Result
from .store import forget_login, gateway_key, store_login, stored_login
from .stream import Stream
from .tools import tool_title

__all__ = [
    "DEFAULT_MODEL",
    "DEFAULT_OUTPUT_DIR",
    "KNOWN_MODELS",
    "REASONING_EFFORTS",
    "AccountState",
    "AccountStatus",
    "BadRequestError",
    "Conversation",
    "Done",
    "Event",
    "FileSaved",
    "Lingxi",
    "LingxiError",
    "MarkdownWriter",
    "MissingFile",
    "MissingFilesWarning",
    "Model",
    "NoSuchModelError",
    "Notice",
    "QuotaError",
    "RateLimitError",
    "Reasoning",
    "Result",
    "SessionDeadError",
    "Stream",
    "Text",
    "ToolCall",
    "ToolStarted",
    "TransportError",
    "UnavailableError",
    "UnknownError",
    "Usage",
    "ca_bundle",
    "forget_login",
    "gateway_key",
    "open_fence",
    "proxy_for",
    "read_text",
    "say",
    "store_login",
    "stored_login",
    "to_html",
    "tool_title",
]


def load_ipython_extension(ipython: object) -> None:
    """`%load_ext lingxi_sdk` adds the `%%lingxi` magic."""
    from . import notebook

    notebook.load_ipython_extension(ipython)
