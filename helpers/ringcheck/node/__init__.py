"""Code that runs on the nodes.

It is sent there as source, so it imports nothing else of ringcheck's, keeps to relative imports and
the standard library, and runs on Python 3.6. CuPy, NumPy, mpi4py and PyTorch are imported inside workloads.
"""
