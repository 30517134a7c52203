"""The private regime: counts and gradients with noise, charged to the ledger."""
