"""Rendering of clouds and meshes as PNG images."""
