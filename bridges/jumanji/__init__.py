"""Jumanji's two cooperative benchmarks, on the device."""

from bridges.jumanji.foraging import Foraging, ForagingConfig
from bridges.jumanji.warehouse import Warehouse, WarehouseConfig

__all__ = ["Foraging", "ForagingConfig", "Warehouse", "WarehouseConfig"]
