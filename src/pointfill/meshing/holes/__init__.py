"""Closing a scanned mesh's holes."""
