"""i-LIDS."""
