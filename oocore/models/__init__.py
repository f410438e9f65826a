"""Word2Vec and LDA, and the loop of epochs and rounds that they share."""
