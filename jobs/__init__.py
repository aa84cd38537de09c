"""The deployed application."""
