"""What users do with a home besides building it: inspect, compare, remove and tidy."""
