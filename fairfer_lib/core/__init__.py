"""The thin helper. Image files and a torch module in, embeddings out; embeddings in, DiA and the iEAT out."""
