"""Embedding tables in, one long result table out: measures, controls and conclusions."""
