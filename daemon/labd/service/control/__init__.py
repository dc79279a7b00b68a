"""How the command line reaches a daemon, and what it does when there is none."""
