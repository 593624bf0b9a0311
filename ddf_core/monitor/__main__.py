"""The process behind `session.monitor()`. Its arguments: the log, the driver's id, `keep` or `delete`."""

import os
import signal
import sys
from pathlib import Path

from ddf_core.monitor.log import Log
from ddf_core.monitor.server import Server

if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    log, driver, fate = Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3]
    try:
        server = Server(Log(log))
        print(server.url, flush=True)
        server.serve_while(lambda: os.getppid() == driver)
    finally:
        if fate == "delete":
            log.unlink(missing_ok=True)
