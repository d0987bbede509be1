"""Lingxi writes a project, and stallguard installs its dependencies beside it."""

import sys

import stallguard
from lingxi_sdk import Lingxi

result = Lingxi().ask("Write a small weather CLI in Python, with a requirements.txt.")
# By what was saved, not by name: a requirements.txt that was already there is left as it was.
requirements = next(file.path for file in result.files if file.path.match("requirements*.txt"))

# A model chose these packages. Wheels alone run no code while they install.
pip = [sys.executable, "-m", "pip", "install", "--only-binary=:all:", "--target", "vendor"]
outcome = stallguard.run([*pip, "-r", requirements.name], cwd=requirements.parent)
print(outcome.tool_result)
sys.exit(outcome.returncode)
