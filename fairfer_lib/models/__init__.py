"""Model files in, a network out; training; and the cache of embeddings."""
