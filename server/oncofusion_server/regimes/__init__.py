"""The two ways of learning from the sites: from exact summaries, and from noised ones."""
