"""The operator's problem, traffic engineering: OSPF weights for each direction, under equal-cost multipath (ECMP)."""
