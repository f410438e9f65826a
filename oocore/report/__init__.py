"""HTML reports of models."""
