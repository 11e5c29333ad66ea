"""Errors and their wording, files, limits, settings and output folders."""
