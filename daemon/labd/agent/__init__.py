"""The graph, its state and its deciders."""
