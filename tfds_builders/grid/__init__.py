"""GRID."""
