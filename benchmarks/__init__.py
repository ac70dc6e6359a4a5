"""The timings behind the guide on performance. They are not part of the wheel: run them with `make bench`."""
