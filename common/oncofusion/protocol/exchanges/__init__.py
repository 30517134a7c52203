"""All that a coordinator can ask, and all that can leave a site. Each file is one step."""
