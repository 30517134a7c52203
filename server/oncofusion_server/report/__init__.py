"""What people read: the report, and the summary in the terminal."""
