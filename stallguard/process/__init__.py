"""A command's processes: start them, relay their streams and signals, find them and end them."""
