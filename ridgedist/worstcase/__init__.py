"""Where each estimator does worst: a search over the true beta, and its confirmation on fresh draws."""
