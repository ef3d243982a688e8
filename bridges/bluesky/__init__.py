"""The airspace in BlueSky, the open air-traffic simulator of TU Delft."""
