"""Three hosts on one switch, each a network namespace. They reach only each other. Making them needs root."""

import os
import shutil
import subprocess
import uuid
from contextlib import suppress

import psutil

NETWORK = "192.0.2."  # reserved for examples
HOSTS = (1, 2, 3)
IP = shutil.which("ip", path=f"{os.environ['PATH']}:/usr/sbin") or "ip"


def ip(*words):
    return subprocess.run([IP, *map(str, words)], capture_output=True, text=True, check=True).stdout


class Hosts:
    def __init__(self):
        self._prefix, self._made = f"ridgedist-{uuid.uuid4().hex[:8]}", []

    def namespace(self, host):
        return f"{self._prefix}-{host}"

    def make(self):
        for name in map(self.namespace, ("switch", *HOSTS)):
            ip("netns", "add", name)
            self._made.append(name)
        switch = self.namespace("switch")
        ip("-n", switch, "link", "add", "name", "switch", "up", "type", "bridge")
        for host in HOSTS:
            name = self.namespace(host)
            ip("-n", switch, "link", "add", f"port{host}", "up", "type", "veth", "peer", "name", "eth0", "netns", name)
            ip("-n", name, "address", "add", f"{NETWORK}{host}/24", "dev", "eth0")
            ip("-n", name, "link", "set", "eth0", "up")
            ip("-n", name, "link", "set", "lo", "up")
            self.restore(host)

    def on(self, host):
        """Put before a command, this runs it on the host."""
        return IP, "netns", "exec", self.namespace(host)

    def pids(self, host):
        return set(map(int, ip("netns", "pids", self.namespace(host)).split()))

    def cut(self, host):
        """Its packets are dropped, and neither side is told."""
        ip("-n", self.namespace("switch"), "link", "set", f"port{host}", "nomaster")

    def restore(self, host):
        ip("-n", self.namespace("switch"), "link", "set", f"port{host}", "master", "switch")

    def close(self):
        for name in self._made:
            for pid in ip("netns", "pids", name).split():
                with suppress(psutil.NoSuchProcess):
                    psutil.Process(int(pid)).kill()
            ip("netns", "delete", name)
