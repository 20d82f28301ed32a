"""Index maps and dtypes: the plain data that every other layer works with."""
