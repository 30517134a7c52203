"""The coordinator's service, and its one public port."""
