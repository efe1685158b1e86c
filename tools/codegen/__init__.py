"""Turns the op schemas in src/andon/ops into C++ and Python stubs, in the build tree."""
