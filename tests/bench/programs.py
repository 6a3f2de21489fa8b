"""The CPU-bound work that the emulator and the defenses are measured on."""

import random

from tests.support.debian import debian_root

# Debian's aarch64 programs sign their return addresses, which slows qemu's default CPU manyfold.
QEMU_CPU = {"aarch64": ("-cpu", "max,pauth=off")}
LUA = """
local function f(n) return n < 2 and n or f(n - 1) + f(n - 2) end
local t = {} for i = 1, 100000 do t[i] = tostring(i * 7919 % 100003) end table.sort(t)
print(f(30), t[5000])
"""
SQL = """
create table t as with recursive n(i) as (select 1 union all select i + 1 from n where i < 100000)
  select i, i * 7919 % 100003 as k from n;
create index by_k on t(k);
select count(*), sum(a.i) from t a join t b on a.i = b.k;
"""


def write_table(folder):
    draw = random.Random(1)
    lines = (f"{draw.randrange(4096):x} {draw.randrange(10**6)}\n" for _ in range(400_000))
    (folder / "table.txt").write_text("".join(lines))


def real_programs(isa):
    """Their sysroot, and their commands by name. Run them where `write_table` wrote."""
    root = debian_root(isa, "lua5.4", "sqlite3", "gzip")
    return root, {
        "lua": [root / "usr/bin/lua5.4", "-e", LUA],
        "sqlite3": [root / "usr/bin/sqlite3", ":memory:", SQL],
        "gzip": [root / "usr/bin/gzip", "-c", "table.txt"],
    }


def qemu(isa, root):
    return [f"qemu-{isa}", *QEMU_CPU.get(isa.name, ()), "-L", root]
