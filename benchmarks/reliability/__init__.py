"""Measures how far `success` can be trusted, on real data and on hard generated problems."""
