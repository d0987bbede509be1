"""Many prompts at once. Stop it at any moment and run it again: no prompt is paid for twice."""

from lingxi_sdk import Lingxi, LingxiError

TOPICS = ["merge sort", "binary search", "a trie", "union-find"]

prompts = [f"Explain {topic}." for topic in TOPICS]
outcomes = Lingxi().batch(prompts, journal="topics.journal", workers=4, max_credits=100)
for topic, outcome in zip(TOPICS, outcomes, strict=True):
    if isinstance(outcome, LingxiError):
        # With no partial result, the prompt was never sent, and the next run will send it.
        print(f"{topic} failed, {'sent' if outcome.partial else 'not sent'}: {outcome}")
    else:
        print(f"{topic}: {outcome.text}")
