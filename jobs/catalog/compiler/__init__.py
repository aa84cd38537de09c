"""From an upload to an artifact, with no AWS and no Ackline. Start at `build.py`."""
