"""New columns for a table. A DataFrame of pandas or polars works in the same way."""

from lingxi_sdk import Lingxi

reviews = [{"review": text} for text in ["Works well", "Broke in a day", "Works well", ""]]

rows = Lingxi().map(
    reviews,
    "Rate this review: {review}",
    schema="mood good|bad, score int: 1 to 5",
    journal="reviews.journal",  # Run it again, and only new rows are paid for.
)
for row in rows:
    print(row)
