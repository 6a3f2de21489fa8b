"""Under syscall-allowlist and bastion, Debian's nginx answers as it does without them."""

import gzip
import os
import random
import re
import signal
from contextlib import chdir

import pytest

from rewritelab.isa import host_isa
from rewritelab.rewriters import rewrite
from tests.corpus.test_policies import ALLOWLIST, BASTION, FULL
from tests.support.nginx import debians_nginx, serving, wait_until
from tests.support.toolchains import with_local_loader

PAGE = b"<p>A page.</p>\n" * 400
LARGE = random.Random(1).randbytes(3 << 20)
# Its workers change their IDs only if it starts as root, and then must still reach the folder.
WORKERS = "worker_processes 2;" + "user root;" * (os.geteuid() == 0)
FEATURES = """
    gzip on;
    autoindex on;
    location ~ ^/old/(.*)$ { rewrite ^/old/(.*)$ /$1 last; }
    location /uploads/ { dav_methods PUT; create_full_put_path on; dav_access user:rw; }
    location = /large { aio threads; }
"""


def serve_and_reload(command, folder):
    (folder / "pages").mkdir()
    (folder / "pages/page.html").write_bytes(PAGE)
    (folder / "pages/large").write_bytes(LARGE)
    with serving(command, folder, WORKERS, FEATURES) as server:
        for path in ("/page.html", "/old/page.html", "/again/page.html"):
            assert server.ask(path) == (200, PAGE), server.log
        assert server.ask("/large") == server.ask("/again/large") == (200, LARGE)
        packed = server.ask("/page.html", headers={"Accept-Encoding": "gzip"})[1]
        assert gzip.decompress(packed) == PAGE
        assert server.ask("/uploads/new", "PUT", PAGE)[0] == 201
        assert b'<a href="new">' in server.ask("/uploads/")[1]
        assert server.ask("/later")[0] == 404

        server.configure(WORKERS, "location /later { return 200 reloaded; }")
        server.process.send_signal(signal.SIGHUP)
        wait_until(lambda: len(re.findall(r"process \d+ exited", server.log)) >= 2)
        assert server.ask("/later") == (200, b"reloaded"), server.log

        server.process.send_signal(signal.SIGUSR1)  # the master hands its workers new logs
        wait_until(lambda: server.log.count("reopening logs") >= 3)
        server.process.send_signal(signal.SIGQUIT)
        assert server.process.wait(timeout=60) == 0
    assert "rewritelab" not in server.log.replace(str(folder), "")
    assert re.findall(r"process \d+ exited (.*)", server.log) == ["with code 0"] * 4
    assert len((folder / "access.log").read_text().splitlines()) == 12


def protected(program, defense, root, folder):
    with chdir(folder):  # a local loader is there
        rewrite(program, defense, folder / "nginx", sysroot=root)
    return folder / "nginx"


@pytest.mark.parametrize("defense", ["none", ALLOWLIST, BASTION])
def test_natively(defense, tmp_path):
    program, root = debians_nginx(host_isa())
    program = protected(with_local_loader(program, root, tmp_path), defense, root, tmp_path)
    libraries = f"LD_LIBRARY_PATH={root}/usr/lib/{host_isa().triple}"
    serve_and_reload(["env", libraries, program], tmp_path)


@FULL
@pytest.mark.parametrize("defense", [ALLOWLIST, BASTION])
def test_under_qemu(defense, isa, tmp_path):
    program, root = debians_nginx(isa)
    program = protected(program, defense, root, tmp_path)
    serve_and_reload([f"qemu-{isa}", "-L", root, program], tmp_path)
