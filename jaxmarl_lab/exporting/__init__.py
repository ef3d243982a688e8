"""Writing a policy for use without this project."""
