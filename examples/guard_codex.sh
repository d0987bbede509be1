#!/bin/sh
# Codex with its downloads guarded. Its sandbox has no network until it is given one.
exec stallguard shell -- codex -c sandbox_workspace_write.network_access=true "$@"
