"""Live audio: devices, streams, the virtual microphone and the daemon."""
