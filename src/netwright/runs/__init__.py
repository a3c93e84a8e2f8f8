"""What all methods share: the settings, the run's folder, the workers and the final training."""
