"""One command's words to what it does on the network. No I/O and no shell syntax."""

from stallguard.channels.masking import mask, secrets_of
from stallguard.channels.recognise import download_verbs, identify
from stallguard.channels.step import Role, Step

__all__ = ["Role", "Step", "download_verbs", "identify", "mask", "secrets_of"]
