"""One command's words to what it does on the network. No I/O and no shell syntax."""

from stallguard.channels.recognise import download_verbs, identify
from stallguard.channels.step import Role, Step
from stallguard.redact import mask, secrets_of

__all__ = ["Role", "Step", "download_verbs", "identify", "mask", "secrets_of"]
