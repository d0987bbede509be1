"""The file that a shim gives to Python: `launcher.py IMPORT_PATH REAL_PROGRAM NAME ARGUMENT...`."""

import gc
import os
import sys

if __name__ == "__main__":
    _, import_path, real, *argv = sys.argv
    sys.path += import_path.split(os.pathsep)
    gc.disable()  # Imports leave no garbage, and looking for it takes a tenth of their time.
    from stallguard import process, shims

    ended = None
    only_reports = process.ONLY_REPORTS in os.environ.get(shims.OPTIONS, "")
    # sitecustomize has set it for this very process, which it then replaced.
    steps_aside = bool(os.environ.get(shims.GUARDED)) and argv[0] != real
    if sys.platform == "linux" and only_reports and not steps_aside:
        from stallguard.standalone import quick

        if (ended := quick.stand_in(real, argv)) and ended[0] == 0:
            os._exit(0)
    from stallguard.standalone import shim

    shim.main(real, argv, steps_aside, only_reports, ended)
