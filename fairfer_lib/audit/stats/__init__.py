"""Gaps between groups' error rates, from labels for every test face or for some. Arrays in, tables out."""
