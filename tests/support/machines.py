"""Boots Debian's kernel under qemu-system, for what qemu-user lacks. The machine has no network."""

import subprocess

from rewritelab.isa import host_isa
from tests.support.debian import busybox, debian_root, debian_tool

_MACHINES = {
    "aarch64": ("linux-image-cloud-arm64", "qemu-system-arm", "ttyAMA0", ["-cpu", "cortex-a57"]),
    "riscv64": ("linux-image-riscv64", "qemu-system-riscv", "ttyS0", []),
}
_FOLDERS = ("lib", "proc", "dev", "etc", "work")
_INIT = """#!/busybox sh
/busybox mount -t proc proc /proc; /busybox mount -t devtmpfs dev /dev; /busybox ln -s busybox /sh
echo user:x:5:5::/work:/sh >/etc/passwd
cd /work
{}
/busybox poweroff -f
"""


def _archive(entries):
    """In cpio's "newc" format."""
    data = bytearray()
    for number, (name, mode, contents) in enumerate([*entries, ("TRAILER!!!", 0, b"")], 1):
        fields = (number, mode, 0, 0, 1, 0, len(contents), 0, 0, 0, 0, len(name) + 1, 0)
        for part in (f"070701{''.join(f'{n:08x}' for n in fields)}{name}\0".encode(), contents):
            data += part + bytes(-len(part) % 4)
    return data


def boot(isa, files, script, folder):
    """Runs `script` as root, with `files` copied to the paths that name them. Gives the console."""
    kernel, emulator, console, options = _MACHINES[isa.name]
    contents = {
        name: file.read_bytes() for name, file in {**files, "busybox": busybox(isa)}.items()
    }
    contents["init"] = _INIT.format(script).encode()
    entries = [(name, 0o40777, b"") for name in _FOLDERS]
    entries += [(name, 0o100755, data) for name, data in contents.items()]
    (folder / "initrd").write_bytes(_archive(entries))
    command = [
        *debian_tool(emulator, f"qemu-system-{isa}"),
        *("-L", debian_root(host_isa(), emulator) / "usr/share/qemu"),
        *("-M", "virt", *options, "-m", "512", "-nographic", "-nic", "none", "-no-reboot"),
        *("-kernel", next(debian_root(isa, kernel).glob("boot/vmlinu*"))),
        *("-initrd", folder / "initrd", "-append", f"quiet panic=-1 console={console}"),
    ]
    output = subprocess.check_output(command, stdin=subprocess.DEVNULL, timeout=600)
    return output.decode(errors="replace").replace("\r", "")
