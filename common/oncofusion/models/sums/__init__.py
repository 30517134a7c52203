"""Methods that are fitted from sums: counts, moments and Newton steps."""
