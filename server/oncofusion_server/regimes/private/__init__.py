"""The stages of a study under differential privacy, where all that arrives is noised."""
