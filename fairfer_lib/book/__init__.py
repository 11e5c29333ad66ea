"""Run the chapters and build the site."""
