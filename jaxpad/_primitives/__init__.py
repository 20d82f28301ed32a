"""The JAX primitives, with their derivatives, batching and sharding."""
