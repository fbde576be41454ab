"""Features to scores, in NumPy and SciPy.

A ranker yields the queries x gallery score matrix a block of rows at a time, so that memory stays bounded.
A higher score is a better match.
"""
