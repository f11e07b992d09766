"""Timings. From the repository's root, `python -m benchmarks` runs all, and `.NAME` one."""
