"""File formats that positions arrive in: PGN, SGF and PNG."""
