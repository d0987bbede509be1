#!/bin/sh
# Claude Code with its downloads guarded. If an editor starts it, use guard_claude_code.json.
exec stallguard shell -- claude "$@"
