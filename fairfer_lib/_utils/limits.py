"""The limits that the manual states. Input past one is refused before any work starts."""

MAX_PIXELS = 50_000_000
MAX_GROUPS = 30
MAX_CLASSES = 60
MAX_COLUMNS = 2_500
MAX_MODELS = 50
MAX_ATTRIBUTES = 50
MAX_SHUFFLES = 10_000_000
