"""Every Python that these tests start loads this: it may use no network address but 127.0.0.1.

On hosts that a test has made, TEST_NETWORK gives the start of their addresses, which it may use too.
"""

import os
import sys

ALLOWED = ("127.0.0.1", os.environ.get("TEST_NETWORK", "127.0.0.1"))


def _only_loopback(event, args):
    is_aimed = event in ("socket.bind", "socket.connect", "socket.sendto") and isinstance(args[1], tuple)
    if is_aimed and not args[1][0].startswith(ALLOWED):
        raise SystemExit(f"{event} to {args[1]}, which is not 127.0.0.1")  # Dask would pass over an OSError


sys.addaudithook(_only_loopback)
