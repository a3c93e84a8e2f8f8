"""Hand-tuned CPU operators, and every call of torch's private interface."""
