"""Simulated cluttered scenes and the depth cameras that capture them."""
