"""Embeddings on disk, named by the content of the model and of each picture."""
