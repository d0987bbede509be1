"""Models and credits as the service describes them."""

import difflib
import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from ..errors import NoSuchModelError, UnknownError, bad_input, failure
from ..i18n import say
from .json_values import fields, number

DEFAULT_MODEL = "qwen3.8_flash"
# These are sent without a look at the live list, which saves a round trip.
KNOWN_MODELS = (
    "deepseek-v4.1-flash",
    "deepseek-v4-pro-0813",
    "qwen3.8_flash",
    "qwen3.8_max",
    "mimo-v2.6-pro",
    "GLM-5.3-Flash",
    "GLM-5.3",
    "minimax_m3",
    "doubao_seed_2_1_pro_260628",
    "kimi-k3",
)
REASONING_EFFORTS = ("low", "high", "max")


@dataclass(frozen=True)
class Model:
    key: str
    name: str
    multiplier: float | None
    """Its cost in credits, relative to the other models."""
    max_input_tokens: int | None
    reasoning_efforts: tuple[str, ...]


def parse_models(data: dict[str, Any]) -> list[Model]:
    entries = data.get("models")
    if not isinstance(entries, list):
        raise failure(UnknownError, say("the reply lists no models", "响应中没有模型列表"))
    return [_model(entry) for entry in entries if fields(entry).get("key")]


def _model(entry: dict[str, Any]) -> Model:
    cost = re.search(r"\d+(\.\d+)?", str(entry.get("multiplier")))
    limit = number(entry.get("max_input_tokens")) or number(entry.get("max_context_tokens"))
    return Model(
        key=str(entry["key"]),
        name=str(entry.get("name") or entry["key"]),
        multiplier=float(cost[0]) if cost else None,
        max_input_tokens=int(limit) if limit else None,
        reasoning_efforts=tuple(entry.get("reasoning_efforts") or ()),
    )


def parse_balance(data: dict[str, Any]) -> float | None:
    """The total if given, else the sum of its batches, else None, which means unknown."""
    total = number(data.get("total_balance"))
    batches = [*(data.get("bonus_credits") or ()), *(data.get("purchased_credits") or ())]
    balances = [n for batch in batches if (n := number(fields(batch).get("balance"))) is not None]
    return sum(balances) if total is None and balances else total


def check_model(key: str, offered: Collection[str]) -> None:
    if key not in offered:
        by_lower_case = {name.lower(): name for name in offered}
        match = difflib.get_close_matches(key[:100].lower(), by_lower_case, n=1, cutoff=0)
        nearest = by_lower_case[match[0]] if match else None
        detail = say(f"{key!r}; the nearest is {nearest!r}", f"{key!r}，最接近的是 {nearest!r}")
        raise failure(NoSuchModelError, detail)


def checked_effort(effort: str | None) -> str:
    name = "low" if effort is None else str(effort).strip().lower()
    if name not in REASONING_EFFORTS:
        raise bad_input(
            f"reasoning_effort must be low, high or max, not {effort!r}.",
            f"reasoning_effort 只能是 low、high 或 max，不能是 {effort!r}。",
        )
    return name
