"""A run as Markdown or HTML."""
