"""The rewriting engine, and one folder for each defense."""

from rewritelab.rewriters.defenses import DEFENSES, Defense, Spec, parse_defense
from rewritelab.rewriters.driver import rewrite
from rewritelab.rewriters.manifest import read_manifest

__all__ = ["DEFENSES", "Defense", "Spec", "parse_defense", "read_manifest", "rewrite"]
