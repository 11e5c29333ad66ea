"""Data sets in, one manifest table out."""
