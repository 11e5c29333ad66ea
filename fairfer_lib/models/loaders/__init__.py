"""One module for each kind of model file, and what they share."""
