"""Attachments become text in the prompt: the service has no upload that the agent can see."""

from .private import is_private
from .reader import Attachable, Attachments, read_attachments
from .text import read_text

__all__ = ["Attachable", "Attachments", "is_private", "read_attachments", "read_text"]
