"""One stage for each experiment of `curate lab`."""
