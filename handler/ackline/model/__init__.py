"""Plain types: no I/O, no clock, and no imports from the rest of Ackline."""
