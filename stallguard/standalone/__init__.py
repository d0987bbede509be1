"""The guard as a process of its own, which takes a command's place: `stallguard run` and shims."""
