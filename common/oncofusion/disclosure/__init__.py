"""Every rule that keeps a summary from describing fewer patients than the minimum group."""
