"""The long-running worker, and the lease interface for those who run the work themselves."""
