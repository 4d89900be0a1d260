"""From a photograph to landmarks, features and scores. Nothing here imports torch."""
