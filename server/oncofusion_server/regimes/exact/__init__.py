"""The stages that only a study without differential privacy has."""
