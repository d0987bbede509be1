"""Several prompts at once. One client serves every thread."""

from concurrent.futures import ThreadPoolExecutor

from lingxi_sdk import Lingxi, LingxiError

TOPICS = ["merge sort", "binary search", "a trie", "union-find"]

with Lingxi() as lingxi, ThreadPoolExecutor(4) as threads:
    asking = {topic: threads.submit(lingxi.ask, f"Explain {topic}.") for topic in TOPICS}
    for topic, answer in asking.items():
        try:
            print(f"{topic}: {answer.result().text}")
        except LingxiError as error:
            # With no partial result the prompt was never sent, so asking again costs nothing extra.
            print(f"{topic} failed, {'spent' if error.partial else 'unspent'}: {error}")
