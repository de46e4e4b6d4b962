"""One ipyparallel engine per node, and the means to start, poll and kill tasks through them.

A keeper process owns the controller, the launchers and the lab, so that several notebooks can share
them. It stays while any notebook holds a lease, and everything it started ends when it does.
"""
