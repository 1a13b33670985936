"""Names for the code addresses in a recording."""
