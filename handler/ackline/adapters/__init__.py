"""Implementations of the ports. Entry points choose among them."""
