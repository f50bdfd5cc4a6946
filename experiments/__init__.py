"""The experiments of the HyperPocket and MSPCN papers, at a reduced size, on a set of chairs.

Run them with `python -m experiments`; docs/experiments.md has the method.
"""
