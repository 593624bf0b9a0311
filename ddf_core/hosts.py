"""Lets an engine whose launcher started this process act first, before any of the user's job can run."""

import os
import pkgutil
import sys

# Looked up by a loaded module, since scanning entry points would slow every import of DDF.
_HOSTS = {"pycompss.util.context": "ddf_compss.hosting:enter"}

for _launcher, _entry in _HOSTS.items():
    if _launcher in sys.modules:
        pkgutil.resolve_name(_entry)()

# COMPSs has to start the process that it serves.
if os.environ.get("DDF_BACKEND") == "compss":
    pkgutil.resolve_name("ddf_compss.relaunching:relaunch_if_harmless")()
