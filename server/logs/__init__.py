"""The access log, and the formats of all log records."""
