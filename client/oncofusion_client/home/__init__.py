"""A hospital's keys, settings and decisions, which its operator controls."""
