"""From a maximum to covariances, predictions, tables and the summary."""
