"""Labelled images, however they are kept: listed, checked, split and decoded once."""
