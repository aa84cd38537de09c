"""Applies the rules through the ports. The consumer, producer, tick and on-call operations stand on this."""
