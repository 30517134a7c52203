"""Identities, the secure sum and audit logs."""
