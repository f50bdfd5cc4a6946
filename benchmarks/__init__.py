"""Timings of pointfill beside its peers. Run `python -m benchmarks --help`.

A group is a module here with a function `generate_cases()` that yields `timing.Case`s.
"""

SCANS_VARIABLE = "POINTFILL_BENCHMARK_SCANS"
"""Carries `--scans` to the groups, which are imported after the options are read."""
