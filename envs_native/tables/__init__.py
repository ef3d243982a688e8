"""One reader for users' tables: scenarios, topologies and traffic.

Libraries turn a file into `rows`. On those, `columns` reads a table under a header and `matrices` one of nodes by
nodes; `numbers` and `units` say what their cells mean.
"""
