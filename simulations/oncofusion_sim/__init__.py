"""Many sites on one machine: an in-process Grid, synthetic cohorts and splitting."""
