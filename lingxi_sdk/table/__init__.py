"""Tables for a batch: a prompt from each row, and the answers as new columns."""

from .output import TableFile
from .reader import read_prompts, read_table
from .rows import PromptRow, Table

__all__ = ["PromptRow", "Table", "TableFile", "read_prompts", "read_table"]
