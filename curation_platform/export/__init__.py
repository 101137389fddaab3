"""From a mix to the files that a trainer reads."""
