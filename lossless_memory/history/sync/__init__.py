"""Store what is new in a history that a host keeps for itself."""
