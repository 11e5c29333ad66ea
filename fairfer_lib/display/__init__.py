"""Charts, explorers, tables and the report."""
