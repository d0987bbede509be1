"""The file that a shim gives to Python: `launcher.py IMPORT_PATH REAL_PROGRAM NAME ARGUMENT...`."""

import gc
import os
import sys

if __name__ == "__main__":
    _, import_path, real, *argv = sys.argv
    sys.path += import_path.split(os.pathsep)
    gc.disable()  # Imports leave no garbage, and looking for it takes a tenth of their time.
    from stallguard.standalone import shim

    shim.main(real, argv)
