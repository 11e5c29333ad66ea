"""Arrays in, tidy tables out: no files, no torch, no charts."""
