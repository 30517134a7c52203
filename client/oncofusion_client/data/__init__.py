"""Reading a site folder."""
