"""The exact regime: summaries of groups of patients, with no noise."""
