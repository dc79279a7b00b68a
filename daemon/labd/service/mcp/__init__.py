"""The Model Context Protocol, over HTTP and on standard input and output."""
