"""The hospital: reading files, local work, policy and audit log."""
