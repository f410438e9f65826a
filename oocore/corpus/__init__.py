"""The public corpus: its partitions, and the ways to get it out again."""
