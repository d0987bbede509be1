"""The SDK's logger. It never gets a cookie, a signed link, a prompt or an answer."""

import logging

log = logging.getLogger("lingxi_sdk")
