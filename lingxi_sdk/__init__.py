"""Drive WPS Lingxi's cloud agent from synchronous Python.

with Lingxi() as lingxi:
    print(lingxi.ask("Write merge sort and run it").markdown)
"""

from .accounts.credentials import forget_login, gateway_key, store_login, stored_login
from .accounts.pool import AccountStatus
from .batch import Batch, Plan
from .budget import Budget
from .client import Lingxi
from .conversation import Conversation
from .errors import (
    AccountState,
    BadRequestError,
    LingxiError,
    MissingFilesWarning,
    ModerationError,
    NoSuchModelError,
    PromptTooLongError,
    QuestionError,
    QuotaError,
    RateLimitError,
    SchemaMismatchError,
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
from .files.attachments import Attachments, read_attachments, read_text
from .files.schema_file import read_schema
from .history import History, PastRun
from .i18n import say
from .options import DEFAULT_OUTPUT_DIR
from .protocol.json_repair import convert as convert_to_schema
from .protocol.json_repair import parse_json, read_json
from .protocol.models import DEFAULT_MODEL, KNOWN_MODELS, REASONING_EFFORTS, Model
from .protocol.prompt import estimate_tokens
from .protocol.sandbox_tools import tool_title
from .render.html import to_html
from .render.markdown import MarkdownWriter, open_fence
from .render.parser import markdown_parser
from .result import Result
from .schema import Schema
from .stream import Stream
from .table import PromptRow, Table, TableFile, read_prompts, read_table
from .transport.settings import ca_bundle, proxy_for

__all__ = [
    "DEFAULT_MODEL",
    "DEFAULT_OUTPUT_DIR",
    "KNOWN_MODELS",
    "REASONING_EFFORTS",
    "AccountState",
    "AccountStatus",
    "Attachments",
    "BadRequestError",
    "Batch",
    "Budget",
    "Conversation",
    "Done",
    "Event",
    "FileSaved",
    "History",
    "Lingxi",
    "LingxiError",
    "MarkdownWriter",
    "MissingFile",
    "MissingFilesWarning",
    "Model",
    "ModerationError",
    "NoSuchModelError",
    "Notice",
    "PastRun",
    "Plan",
    "PromptRow",
    "PromptTooLongError",
    "QuestionError",
    "QuotaError",
    "RateLimitError",
    "Reasoning",
    "Result",
    "Schema",
    "SchemaMismatchError",
    "SessionDeadError",
    "Stream",
    "Table",
    "TableFile",
    "Text",
    "ToolCall",
    "ToolStarted",
    "TransportError",
    "UnavailableError",
    "UnknownError",
    "Usage",
    "ca_bundle",
    "convert_to_schema",
    "estimate_tokens",
    "forget_login",
    "gateway_key",
    "markdown_parser",
    "open_fence",
    "parse_json",
    "proxy_for",
    "read_attachments",
    "read_json",
    "read_prompts",
    "read_schema",
    "read_table",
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
