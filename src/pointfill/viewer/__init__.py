"""Scans and their completions on a page in the browser."""

from pointfill.viewer.page import Page, open_viewer

__all__ = ["Page", "open_viewer"]
