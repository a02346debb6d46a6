"""The report and the server."""
