"""External engines and users' data files."""
