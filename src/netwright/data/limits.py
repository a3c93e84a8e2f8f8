"""How much data is taken. docs/your-data.md states the same figures."""

MAX_PIXELS = 178_956_970  # where Pillow itself stops
MAX_ASPECT = 200  # scaling the short side of a thinner strip would take gigabytes
MAX_FILE_BYTES = 10**9
MAX_UNPACKED_BYTES = 200 * 10**9
MAX_CLASSES = 25_000
MAX_CHANNELS = 256
CACHE_GB = 20  # unless NETWRIGHT_CACHE_GB is set
