"""Layers common to the papers' models and their baselines."""
