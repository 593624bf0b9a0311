"""The process behind `session.monitor()`. Its arguments are the log and the driver's process id."""

import os
import signal
import sys
from pathlib import Path

from ddf_core.monitor.log import Log
from ddf_core.monitor.server import Server

if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    server = Server(Log(Path(sys.argv[1])))
    print(server.url, flush=True)
    server.serve_while(lambda: os.getppid() == int(sys.argv[2]))
