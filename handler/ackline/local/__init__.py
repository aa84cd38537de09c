"""A stack on this machine: embedded AWS, for `ackline dev`, `ackline demo` and tests."""
