"""Load, embed and train models. No other package imports torch."""
