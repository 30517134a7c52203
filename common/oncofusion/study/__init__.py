"""What is decided before a study starts: its plan, its sites and its folds."""
