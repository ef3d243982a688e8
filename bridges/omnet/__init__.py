"""OMNeT++ as a backend of the routing envs: the original's file protocol, and a model of our own."""
