"""A policy as a torch module, of operations that ONNX has too: no hashing, and no branch on the data."""
