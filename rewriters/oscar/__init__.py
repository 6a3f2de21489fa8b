"""Oscar and Oscar++: each heap object has addresses of its own, which fault once it is freed."""

from collections.abc import Mapping

from rewritelab.isa.errors import BadInput

OSCAR = "oscar"
OSCAR_OPTIONS = {"share": ("1",), "predict": ("off", "on"), "aliases": ("on", "off")}
OSCAR_RANGES = {"share": range(1, 65)}


def check_oscar_options(text: str, options: Mapping[str, str]) -> None:
    if options["aliases"] == "off" and (options["share"], options["predict"]) != ("1", "off"):
        raise BadInput(f"{text!r} has no aliases to share; leave share and predict out")
