"""The service's wire format, with no I/O."""
