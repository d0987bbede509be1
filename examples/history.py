"""A conversation that goes on each time the script runs, and what it has cost so far.

python history.py "Plan a week in Chengdu"
python history.py "Make day two cheaper"
"""

import sys

from lingxi_sdk import History, Lingxi, LingxiError

prompt = " ".join(sys.argv[1:])
history = History("trip.db")  # With no path, this is the history that `lingxi logs` shows.

with Lingxi() as lingxi:
    has_answer = any(not run.error for run in history.runs())
    conversation = history.resume(lingxi) if has_answer else lingxi.conversation()
    try:
        outcome = conversation.ask(prompt)
    except LingxiError as error:
        outcome = error
    history.record(prompt, outcome, conversation)

print(outcome)
print("Runs: {}. Credits: {:g}.".format(*history.totals()))
