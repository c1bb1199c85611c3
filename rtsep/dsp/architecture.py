"""The networks' sizes, shared by the kernels and their torch twin."""

from rtsep.dsp.bands import BANDS

FINE_POSITIONS, FINE = BANDS // 2, 24  # positions along frequency, and channels at each
COARSE_POSITIONS, COARSE = BANDS // 4, 32
SQUEEZED = 16  # channels that each position trades with the whole-spectrum LSTM
GLOBAL = 192
PITCHES, COMBS = 128, 2  # candidate pitches, and the channels that they add to each band

# Up to 1.5 kHz, where harmonics are resolved, a bin is also mixed with its neighbours in frequency
# and time. The taps are complex weights on the bin, the one below, the one above and the other frame's.
TAPPED_BINS = 48
TAPS = 8
