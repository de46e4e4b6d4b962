"""Code that runs on the nodes.

It is sent there as source, so it imports nothing else of ringcheck's, keeps to relative imports and
the standard library, and runs on Python 3.6. CuPy, NumPy and mpi4py are imported inside workloads.
"""
