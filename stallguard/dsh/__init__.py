"""Plugins for DeepSeek Harness (DSH). `lingxi dsh` shares all of this except guard_plugin.

profiles      which patch files a plugin goes into
patch_file    editing one of them
pipe          how a plugin's JavaScript calls its Python (pipe.mjs is the other end)
"""
