"""What hosts this process: a notebook's kernel, or an engine's launcher, which acts before the user's job."""

import os
import pkgutil
import sys


def in_notebook() -> bool:
    return type(sys.stderr).__module__.startswith("ipykernel")


# Looked up by a loaded module, since scanning entry points would slow every import of DDF.
_HOSTS = {"pycompss.util.context": "ddf_compss.hosting:enter"}

for _launcher, _entry in _HOSTS.items():
    if _launcher in sys.modules:
        pkgutil.resolve_name(_entry)()

# COMPSs has to start the process that it serves.
if os.environ.get("DDF_BACKEND") == "compss":
    pkgutil.resolve_name("ddf_compss.relaunching:relaunch_if_harmless")()
