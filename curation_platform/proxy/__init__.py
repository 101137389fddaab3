"""The search for a policy, and the weighing of its evidence."""
