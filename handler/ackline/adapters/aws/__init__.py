"""The ports on AWS, through aiobotocore."""
