"""Times hbltile beside OpenBLAS, oneDNN, NumPy and PyTorch."""
