"""Random walks and sampled neighbourhoods."""
