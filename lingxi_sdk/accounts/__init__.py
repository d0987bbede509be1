"""Cookies, where they are stored, and the pool that picks one."""
