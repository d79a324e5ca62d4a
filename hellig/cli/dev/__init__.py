"""`hellig dev`: the playground and the console, on loopback."""
