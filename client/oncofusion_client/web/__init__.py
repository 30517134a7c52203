"""Pages in a browser on the hospital's own machine."""
