"""What cpstat returns. Every result is frozen, prints well, and has to_dict and to_frame."""
