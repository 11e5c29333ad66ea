"""One module per family of layouts.

Each reader returns a manifest that is still indexed by where every row was listed ("labels.csv, row 7"),
so that ``read_dataset`` can name the row of a missing image.
"""
