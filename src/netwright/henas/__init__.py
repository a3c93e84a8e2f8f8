"""HENAS as published: candidates are subnets of an elastic supernet."""
