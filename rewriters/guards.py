"""The defenses that derive a policy for system calls, and are the last step on a program."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from rewritelab.isa.description import Isa
from rewritelab.isa.elf import ElfFile
from rewritelab.rewriters.bastion.options import BASTION
from rewritelab.rewriters.defenses import Layer, Spec
from rewritelab.rewriters.syscall_allowlist import ALLOWLIST

if TYPE_CHECKING:
    from rewritelab.rewriters.call_policy.policy import Policy

_FOLDERS = {ALLOWLIST: "syscall_allowlist", BASTION: "bastion"}


@dataclass(frozen=True)
class Guard:
    layer: Layer

    def warm_up(self, isa: Isa) -> None:
        self._embedding.warm_up(self.layer.options, isa)

    def prepare(
        self, program: ElfFile, sysroot: Path | None, moved: Mapping[Path, bytes]
    ) -> tuple[Callable[[str], bytes], "Policy"]:
        """What makes the guarded file from a SPEC, and its policy. `moved` has what the relocation
        engine has made of the program and its libraries."""
        embed, policy = self._embedding.prepare(self.layer.options, program, sysroot, moved)
        return embed, policy

    @property
    def _embedding(self) -> ModuleType:
        """Imported late, so that other defenses do not wait for the analysis to load."""
        return import_module(f"{__package__}.{_FOLDERS[self.layer.defense.name]}.embedding")


def find_guard(spec: Spec) -> Guard | None:
    return next((Guard(layer) for layer in spec.layers if layer.defense.name in _FOLDERS), None)
