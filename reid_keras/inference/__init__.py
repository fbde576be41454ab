"""Images to features to scores, in bounded memory."""
