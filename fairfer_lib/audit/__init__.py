"""The auditing tool: gap statistics, measures, the conclusion, the report, and their front, ``Audit``."""
