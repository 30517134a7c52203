"""The two ways to train a network across sites: by local steps, and privately."""
