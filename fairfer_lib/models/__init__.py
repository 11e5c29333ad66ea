"""Load, embed and train models. No other package imports torch."""

import os

# By default torch's idle threads spin for 200 ms, on the cores that should be decoding the next batch.
os.environ.setdefault("KMP_BLOCKTIME", "1")
