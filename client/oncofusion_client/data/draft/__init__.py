"""All guessing at a folder's layout. What it guesses, a person checks."""
