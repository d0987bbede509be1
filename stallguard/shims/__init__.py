"""Stand-ins for the download tools, so that a program's commands are guarded as it wrote them."""

# A folder on PATH that holds this file is one of shims, never the home of a real tool.
MARKER = ".stallguard-shims"
# Set for everything that runs under a guard already. Shims then step aside.
GUARDED = "STALLGUARD_PID"
# The options of `stallguard shell`, as JSON arguments for Guard.run.
OPTIONS = "STALLGUARD_OPTIONS"
# Tools written in Python. Inside an environment they come before the shims or pass PATH by, so
# the interpreter hands them over as it starts.
PYTHON_TOOLS = ("pip", "pipx", "pipenv", "poetry", "pdm", "conda", "hf", "huggingface-cli")
