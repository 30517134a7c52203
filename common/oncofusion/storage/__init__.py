"""Files that survive a crash, a full disk or a mistake."""
