"""Rules that propose fixes. Each proposal is an edit of the graph, and a replay ranks them."""
