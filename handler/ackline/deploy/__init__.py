"""Getting a stack live: the Lambda bundle, a new project, and the checks of `ackline doctor`."""
