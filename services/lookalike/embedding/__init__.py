"""The embedding service: photos to vectors."""
