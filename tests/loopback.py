"""Runs a command in the network namespace that `unshare` made, and reports what it did there.

    unshare --net --map-root-user python loopback.py REPORT.json COMMAND...

Only loopback is up, so the kernel counts every attempt to reach any other address.
"""

import fcntl
import json
import socket
import struct
import subprocess
import sys
import time
from pathlib import Path

import psutil

SET_FLAGS, UP = 0x8914, 1


def unroutable():
    names, values = (line.split() for line in Path("/proc/net/snmp").read_text().splitlines()[:2])
    return int(values[names.index("OutNoRoutes")])


if __name__ == "__main__":
    with socket.socket() as control:
        fcntl.ioctl(control, SET_FLAGS, struct.pack("16sH22x", b"lo", UP))
    job, listening = subprocess.Popen(sys.argv[2:]), set()
    while job.poll() is None:
        listening |= {c.laddr.ip for c in psutil.net_connections("tcp") if c.status == "LISTEN"}
        time.sleep(0.5)
    Path(sys.argv[1]).write_text(
        json.dumps({"outside": unroutable(), "listening": sorted(listening)})
    )
    sys.exit(job.returncode)
