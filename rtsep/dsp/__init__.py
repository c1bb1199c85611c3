"""Signal processing: arrays in, arrays out. No device, file or terminal code."""
