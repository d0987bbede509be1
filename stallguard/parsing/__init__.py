"""Shell syntax, options and addresses. No I/O, and no knowledge of any download tool."""
