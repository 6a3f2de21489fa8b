"""The toy victims. Each is C written once for all ISAs, and a client that speaks its protocol."""
