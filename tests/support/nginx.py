"""Debian's nginx as a real process, on a free port of the loopback address."""

import http.client
import os
import signal
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from tests.emu.test_debian import PACKAGES
from tests.support.debian import debian_root

LOOPBACK = "127.0.0.1"
_PATIENCE = 60
_CONFIGURATION = """
daemon off;
{main}
pid nginx.pid;
error_log error.log notice;
events {{}}
http {{
  access_log access.log;
  client_body_temp_path body;
  fastcgi_temp_path fastcgi;
  proxy_temp_path proxy;
  scgi_temp_path scgi;
  uwsgi_temp_path uwsgi;
  sendfile on;
  keepalive_requests 100000000;
  server {{
    listen {address};
    root pages;
    location /again/ {{ proxy_pass http://{address}/; }}
    {server}
  }}
}}
"""


def debians_nginx(isa):
    """The program and its sysroot."""
    root = debian_root(isa, *PACKAGES)
    return root / "usr/sbin/nginx", root


def wait_until(condition):
    deadline = time.monotonic() + _PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "nginx took too long"
        time.sleep(0.02)


@dataclass
class Server:
    folder: Path
    port: int
    process: subprocess.Popen = None

    def configure(self, main, server=""):
        text = _CONFIGURATION.format(main=main, server=server, address=f"{LOOPBACK}:{self.port}")
        (self.folder / "nginx.conf").write_text(text)

    @property
    def log(self):
        return (self.folder / "error.log").read_text(errors="replace")

    def connect(self):
        return socket.create_connection((LOOPBACK, self.port), timeout=_PATIENCE)

    def listens(self):
        assert self.process.poll() is None, self.log
        # It writes this file once the port is its own.
        return (self.folder / "nginx.pid").exists()

    def ask(self, path, method="GET", body=None, headers=None):
        """The status and the body."""
        client = http.client.HTTPConnection(LOOPBACK, self.port, timeout=_PATIENCE)
        try:
            client.request(method, path, body, headers or {})
            response = client.getresponse()
            return response.status, response.read()
        finally:
            client.close()


@contextmanager
def serving(command, folder, main, server=""):
    """Runs `command` in `folder`, to serve the files in its `pages`."""
    with socket.create_server((LOOPBACK, 0)) as probe:
        running = Server(folder, probe.getsockname()[1])
    running.configure(main, server)
    with open(folder / "error.log", "ab") as log:
        running.process = subprocess.Popen(
            [*command, "-p", folder, "-c", "nginx.conf", "-e", "error.log"],
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stderr=log,
            start_new_session=True,
        )
    try:
        wait_until(running.listens)
        yield running
    finally:
        if running.process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(running.process.pid, signal.SIGKILL)
            running.process.wait()
