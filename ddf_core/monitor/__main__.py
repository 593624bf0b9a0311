"""The process behind `session.monitor()`. Its arguments: the log, the driver's id, `keep` or `delete`."""

import os
import sys
from pathlib import Path

from ddf_core.monitor.log import Log
from ddf_core.monitor.server import Server

if __name__ == "__main__":
    log, driver, fate = Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3]
    try:
        server = Server(Log(log))
        server.stop_on_signals()
        print(server.url, flush=True)
        server.serve_while(lambda: os.getppid() == driver)
    finally:
        if fate == "delete":
            log.unlink(missing_ok=True)
