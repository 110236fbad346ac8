"""The kernel protocol, its two implementations, and the driver that runs either."""
