"""Differential privacy: the budget, and the public tables that sites count into."""
