"""The coordinator: study stages, aggregation, checkpoints and the report."""
