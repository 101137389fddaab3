"""What a word, a window and a host are, for every method."""
