"""The two Lambda functions: the consumer, and the backstop."""
