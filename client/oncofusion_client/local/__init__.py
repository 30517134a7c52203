"""Computing on a site's rows."""
