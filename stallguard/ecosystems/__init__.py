"""One module for each ecosystem of download tools. No other code names a tool.

Each exports a `Channel`. `channels/spec.py` describes its fields, and each has a safe default: no
download, no mirror and no retry. `dart.py` is a short example. To add a tool:

1. Add a `Tool` to its ecosystem's module. For a new ecosystem, write a module that exports
   `CHANNEL`, and add its name to the list in `channels/registry.py`.
2. In its `Syntax`, name the verbs that download and those that write. That is enough for an abort,
   a shim and a general hint.
3. For mirrors, add an `Upstream`, and give the tool `sources`: where it reads from, whether it uses
   credentials, and how one command is pointed at a mirror with credentials off.
4. Set `retry` only if it is safe to run the command twice.
5. Put what it says to agents in `locales/tools.json`.
6. Add its commands to `tests/guard/data`, and a test that pastes its suggestion with the real tool.

`tests/guard/test_channels.py` does this for a made-up tool.
"""
