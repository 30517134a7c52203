"""All that can leave a hospital is built, checked and logged here."""
