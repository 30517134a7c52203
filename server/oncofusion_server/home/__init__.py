"""The coordinator's keys, members and studies. Only its operator can enter their folder."""
