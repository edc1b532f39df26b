"""Whole game records, with headers, comments and side lines, and their file formats."""
