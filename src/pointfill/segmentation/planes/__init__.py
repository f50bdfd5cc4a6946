"""Planar patches, and the floor, walls, containers and supports among them."""
