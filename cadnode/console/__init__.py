"""Internal: the web pages and the HTTP API."""
