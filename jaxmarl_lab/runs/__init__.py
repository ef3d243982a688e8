"""A stored run, opened for use: its policies, evaluations and exports."""
