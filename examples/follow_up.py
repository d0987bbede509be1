"""A follow-up that builds on the first turn's file, with the conversation saved in between."""

from pathlib import Path

from lingxi_sdk import Conversation, Lingxi

lingxi = Lingxi()
conversation = lingxi.conversation("Write short, tested Python.")
conversation.ask("Write fib.py, which prints the first ten Fibonacci numbers.")
saved = Path("fib.conversation.json")
saved.write_text(conversation.to_json(), "utf-8")

# Later, perhaps in another process. If you edit fib.py now, the agent sees your version.
conversation = Conversation.from_json(saved.read_bytes(), lingxi)
result = conversation.ask("Make it take the count as an argument.")
print(result.text)
for file in result.files:
    print(file.path, f"(replaces {file.previous.name})" if file.previous else "")
