"""The loader's parts. Scripts import `collate` and `worker` from here, as from PyTorch."""
