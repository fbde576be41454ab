"""VIPeR."""
