"""The default method: candidates are carved from one pretrained parent."""
