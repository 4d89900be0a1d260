"""The 3-D renderer: an implicit surface, ray-marched through a perspective camera and lit."""
