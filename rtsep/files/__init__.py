"""Streaming audio in and out of files and pipes."""
