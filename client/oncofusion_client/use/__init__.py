"""Using a finished model: the command, the page and the Python API."""
