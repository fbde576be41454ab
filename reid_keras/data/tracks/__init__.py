"""A tracker's output as input: footage, MOTChallenge files of boxes, and the few crops that are cut from them."""
