"""The least maximum utilisation that any routing could reach: a multi-commodity flow, solved by HiGHS."""

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from envs_native.routing.topology import Topology


def least_utilisation(topology: Topology, traffic: np.ndarray) -> float:
    """Traffic may be split at will, so no weights do better. There is one commodity for each destination."""
    arcs = np.arange(len(topology.tail))
    shape = (topology.size, len(arcs))
    leaving = sparse.coo_array((np.ones(len(arcs)), (topology.tail, arcs)), shape)
    entering = sparse.coo_array((np.ones(len(arcs)), (topology.head, arcs)), shape)
    traffic = np.asarray(traffic, float)
    goals = np.flatnonzero(traffic.sum(0))
    # The solver's tolerances are absolute, so flows and capacities are each brought near 1.
    flow_unit = traffic.max()
    capacity_unit = np.median(topology.service_rate)
    supply = (traffic - np.diag(traffic.sum(0)))[:, goals].T.reshape(-1) / flow_unit
    balance = sparse.kron(sparse.eye_array(len(goals)), leaving - entering)
    carried = sparse.kron(np.ones((1, len(goals))), sparse.eye_array(len(arcs)))
    found = linprog(
        np.append(np.zeros(carried.shape[1]), 1.0),
        A_ub=sparse.hstack([carried, -topology.service_rate[:, None] / capacity_unit]),
        b_ub=np.zeros(len(arcs)),
        A_eq=sparse.hstack([balance, sparse.coo_array((len(supply), 1))]),
        b_eq=supply,
        method="highs-ipm",  # several times quicker than the simplex method from 100 nodes on
    )
    return found.fun * flow_unit / capacity_unit if found.success else np.nan
