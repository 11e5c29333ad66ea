"""A recipe and labelled images in, a trained model out."""
