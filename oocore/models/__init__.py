"""Word2Vec, FastText and LDA, and what they share."""
