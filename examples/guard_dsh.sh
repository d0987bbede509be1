#!/bin/sh
# DeepSeek Harness with its downloads guarded. The settings of dsh-stall-guard apply as they are.
exec stallguard shell -- npx @deepseek-ai/dsh web "$@"
