"""One file per model. `MODEL` is its class, built from a plan and a recipe."""
