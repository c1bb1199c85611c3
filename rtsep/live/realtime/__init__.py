"""Everything between the two PortAudio callbacks. It is compiled, and never allocates, locks or takes the GIL."""
