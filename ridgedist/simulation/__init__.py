"""The pipeline on one block of replications: from a model to the values of the measures."""
