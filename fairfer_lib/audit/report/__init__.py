"""A Result in; words, charts, tables, the report and the labelling page out."""
