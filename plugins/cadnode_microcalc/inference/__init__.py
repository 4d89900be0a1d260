"""From pixels to scored clusters. Nothing here imports torch or scikit-learn."""
