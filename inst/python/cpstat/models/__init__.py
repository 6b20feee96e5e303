"""The user's model behind one interface, and what can be learned from its insides."""
