"""Code of one's own, as docs/extending.md walks through it."""
