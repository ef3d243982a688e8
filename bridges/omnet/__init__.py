"""OMNeT++ as the judge of the routing envs: the original's file protocol and logs, and a model of our own."""
