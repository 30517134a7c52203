"""The stages of a study. They see summaries only."""
