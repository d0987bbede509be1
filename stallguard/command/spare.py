"""Reasons not to abort or retry a download that its own processes do not show."""

import contextlib
import functools
import os

import psutil

from stallguard import shims
from stallguard.channels import identify, tool_of
from stallguard.detect.protected import must_finish
from stallguard.mirrors import context_of
from stallguard.process import launch
from stallguard.stall import Stall


def is_spared(stall: Stall) -> bool:
    context = context_of(stall.invocation)
    if inner := stall.invocation.inner:
        context = context._replace(step=inner.step, env=inner.env or context.env)
    return tool_of(context.step).sends(context) or is_shim_in_protected_work()


@functools.cache
def is_shim_in_protected_work() -> bool:
    """Whether this process is a shim that a test or a write, such as `npm publish`, has started."""
    if not launch.in_shim():
        return False
    with contextlib.suppress(psutil.Error, OSError):
        for parent in psutil.Process().parents():
            # A test that starts a session of its own wants that session guarded.
            if parent.environ().get(shims.FOLDER) != os.environ.get(shims.FOLDER):
                return False
            if must_finish(identify(parent.cmdline())):
                return True
    return False
