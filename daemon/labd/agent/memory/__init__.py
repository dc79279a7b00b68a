"""What the agent remembers from one step to the next."""
