"""Compiles for an H100 with no GPU, and counts what the compiled programs would move."""
