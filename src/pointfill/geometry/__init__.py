"""Geometric algorithms on point clouds that need no model."""
