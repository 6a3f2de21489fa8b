"""Suite files: many runs of `verify`, listed in TOML."""
