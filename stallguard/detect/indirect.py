"""Downloads that a process's own reading does not show for what they are."""

import re
from collections.abc import Mapping

from stallguard import sampling
from stallguard.detect.process_roles import Transfer
from stallguard.sampling import Connection, Reading
from stallguard.sampling.reading import HANDSHAKE

_WEB_PORTS = (53, 80, 443)


def as_downloading(
    transfer: Transfer, readings: dict[int, Reading], env: Mapping[str, str]
) -> dict[int, Reading]:
    """The readings of a transfer's processes, with only and all that bears on a download."""
    if transfer.guessed:
        return {pid: _web_requests(each, env) for pid, each in readings.items()}
    if transfer.only_fetches and transfer.step.tool.startswith(("docker", "nerdctl")):
        # A daemon does the fetching and unpacking, so only the machine's totals show them.
        total = sampling.machine_received() + sampling.machine_stored()
        return {**readings, -1: Reading(connections=(Connection("daemon"),), estimate=total)}
    return readings


def _web_requests(reading: Reading, env: Mapping[str, str]) -> Reading:
    """A script's database, its clients and its pool of idle connections are no downloads."""
    if not reading.connections:
        return reading._replace(wait=None, estimate=None)
    proxies = " ".join(value for name, value in env.items() if name.lower().endswith("_proxy"))
    ports = {*_WEB_PORTS, *map(int, re.findall(r":(\d{1,5})\b", proxies))}

    def is_pending(connection: Connection) -> bool:
        is_saved = HANDSHAKE < (connection.received or 0) <= 2 * reading.stored
        return connection.port in ports and (
            connection.phase in ("connecting", "waiting") or is_saved
        )

    return reading._replace(connections=tuple(filter(is_pending, reading.connections)), wait=None)
