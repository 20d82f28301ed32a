"""How a primitive runs: the choice of route, the kernel calls, and the plain `lax` forms."""
