"""Batches and gradient clipping, for users' own models."""
