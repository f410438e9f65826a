"""Word vectors that are made of character n-grams, trained by word2vec's steps."""
