"""Serve flask_app.py from forked workers: run `gunicorn` in this folder."""

wsgi_app = "flask_app:app"
preload_app = True  # The same as --preload: the client is made once, before the fork.
workers = 2
threads = 16  # A run can take minutes, which the default worker would take for a hang.
