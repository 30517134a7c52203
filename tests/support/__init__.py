"""Helpers that the tests share. The benchmarks use them too, through a link."""
