"""Has another package's defense write its files, which take their places only if all is well."""

import shutil
import tempfile
from pathlib import Path

from rewritelab.isa.elf import ElfFile, read_elf
from rewritelab.isa.errors import BadInput, Refusal
from rewritelab.isa.files import write_file
from rewritelab.isa.registry import in_one_line, stdout_aside
from rewritelab.isa.sysroots import find_sysroot
from rewritelab.rewriters.defenses import OutsideDefense, RewriteJob, Spec
from rewritelab.rewriters.library_folder import (
    check_replaceable,
    folder_for,
    replacing,
    write_record,
)
from rewritelab.rewriters.manifest import read_manifest
from rewritelab.rewriters.report import Manifest, Report, RewrittenModule


def rewrite_outside(elf: ElfFile, spec: Spec, output: Path, sysroot: Path | None) -> Report:
    with tempfile.TemporaryDirectory(prefix="rewritelab-") as folder:
        # Under its final name, which the search path for its libraries will hold.
        draft = Path(folder, output.resolve().name)
        job = RewriteJob(elf, draft, dict(spec.layers[0].options), find_sysroot(elf.isa, sysroot))
        written = _written(spec, job)
        manifest = None if written.data == elf.data else read_manifest(written)
        if (libraries := draft.with_name(f"{draft.name}.libs")).is_dir():
            check_replaceable(folder_for(output), [elf], lambda _: False)
            with replacing(folder_for(output)) as staging:
                shutil.copytree(libraries, staging, symlinks=True, dirs_exist_ok=True)
                write_record(staging)
                write_file(output, written.data, executable=True)
        else:
            write_file(output, written.data, executable=True)
    return Report((RewrittenModule(elf.path, output, manifest or Manifest(spec.canonical, ())),))


def _written(spec: Spec, job: RewriteJob) -> ElfFile:
    defense, program = spec.layers[0].defense, job.program
    assert isinstance(defense, OutsideDefense)
    who = f"{program.path}: the defense {defense.name}"
    try:
        with stdout_aside():
            defense.rewrite(job)
    except Refusal as refusal:
        raise Refusal.of(program.path, refusal.reason) from None
    except (Exception, SystemExit) as error:
        raise BadInput(f"{who} failed: {in_one_line(error)}") from error
    if not job.output.exists():
        raise BadInput(f"{who} wrote nothing; it must write job.output")
    try:
        written = read_elf(job.output)
    except BadInput as error:
        reason = str(error).removeprefix(f"{job.output}: ")
        raise BadInput(f"{who} wrote no program ({reason})") from None
    if written.isa != program.isa:
        raise BadInput(f"{who} wrote a program for {written.isa}, not {program.isa}")
    return written
