"""Readers of measurements. Each gives a Block, whatever the file's format."""
