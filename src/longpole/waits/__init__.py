"""Who waits for whom: the runtimes' rules, clock alignment, and the graph made of them."""
