"""What can go wrong with a host."""

from typing import NamedTuple

# The name does not resolve; resolves to an address that drops packets; or resolves to 0.0.0.0.
DNS = ("no-dns", "poisoned", "null-dns")
# Packets are dropped; or the connection is refused.
PACKETS = ("drop", "refuse")
# After the ClientHello: a reset; silence; a certificate that nobody trusts; or an expired one.
HANDSHAKE = ("hello-reset", "hello-hang", "certificate", "expired")
# After the request: silence; a reset; the error `status`; other bytes than the file's; or an
# index page that has an older version in place of the newest.
REQUEST = ("hang", "reset", "status", "lie", "stale")
# During the body. "slow" sends `rate` bytes a second. With "stall", nothing past `share` of the
# file ever arrives. With "cut" and "cut-reset", each response goes silent or is reset once it has
# carried that much, so a request for the rest succeeds.
BODY = ("slow", "stall", "cut", "cut-reset")
MODES = (*DNS, *PACKETS, *HANDSHAKE, *REQUEST, *BODY)


class Fault(NamedTuple):
    host: str
    mode: str
    only: str = ""  # A pattern for the paths in trouble, from "hang" onwards.
    times: int | None = None  # It strikes this often and then ends, from "hello-reset" onwards.
    spares: float = 0  # The chance that it does not strike, after the first time.
    share: float = 0.5
    smallest: int = 0  # The bytes of the smallest file in trouble, from "slow" onwards.
    rate: int = 20_000
    status: int = 404
    port: int | None = None  # For "drop" and "refuse": only this one.
