"""Trees that libraries grow at each site, on agreed bins."""
