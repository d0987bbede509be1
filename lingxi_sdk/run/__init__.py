"""One prompt, from its session to its last event."""
