"""Second opinions: a real bot against models of the platforms that we did not write.

`make smoke` installs them and runs these files.
"""
