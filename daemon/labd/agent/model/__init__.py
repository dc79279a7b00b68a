"""The model as a decider: what it is told, how it is asked, and what is made of its replies."""
