"""`hellig chat`: the terminal as one more platform."""
