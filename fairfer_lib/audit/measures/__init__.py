"""Frozen inputs in, rows out: one entry for each measure and control."""
