"""Scores, loopback latency and plots."""
