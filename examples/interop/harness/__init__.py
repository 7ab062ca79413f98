"""Drives pixels-delta and the other engines for the tests beside this package."""
