"""Where PyTorch keeps collation, from which scripts import it."""
