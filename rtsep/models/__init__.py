"""The model file format, the shipped models, and enrolled voices."""
