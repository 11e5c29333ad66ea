"""Open data sets and published models: where they are, and how they become a study's folders."""
