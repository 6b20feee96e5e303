"""What each command computes, and the reading of its files into a problem."""
