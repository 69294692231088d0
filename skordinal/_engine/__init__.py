"""Likelihoods and their maximisation, on arrays only."""
