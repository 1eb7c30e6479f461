"""Frame in, figure out, in one theme."""
