"""Statistics that are computed from summaries."""
