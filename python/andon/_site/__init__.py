"""What `andon run` puts on `PYTHONPATH`, so that `torch` means andon in every child process too."""
