"""Neural models, and the one trainer that they share."""
