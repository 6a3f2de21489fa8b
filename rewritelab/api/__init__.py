"""The functions and results that `rewritelab` itself exports. None prints or handles a signal."""
