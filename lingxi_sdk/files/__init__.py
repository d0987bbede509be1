"""Files that go into a prompt, and files that come from the sandbox."""
