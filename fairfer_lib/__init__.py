"""Measure demographic bias in facial expression recognition from a model's embeddings."""
