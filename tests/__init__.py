"""A regular package, because ppi-python installs one of the same name that would hide a bare folder."""
