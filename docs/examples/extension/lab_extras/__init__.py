"""A defense, an attack and a victim for rewritelab."""

from pathlib import Path

EXPECTATIONS = Path(__file__).with_name("expectations.toml")
