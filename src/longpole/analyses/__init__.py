"""Questions about a run. An analysis sees the model and the graph, never a file format."""
