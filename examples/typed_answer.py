"""An answer as a Python object. A pydantic or msgspec model, or a JSON Schema, works the same."""

from dataclasses import dataclass
from typing import Literal

from lingxi_sdk import Lingxi, SchemaMismatchError


@dataclass
class Review:
    sentiment: Literal["positive", "negative", "mixed"]
    complaints: list[str]


try:
    review = Lingxi().ask("Classify: 手机很好，但是快递太慢了。", schema=Review, timeout=120).parsed
    print(review.sentiment, review.complaints)
except SchemaMismatchError as error:
    # The answer is paid for, so it is kept. Nothing is sent again unless you ask again.
    print(error, error.partial.text, sep="\n")
