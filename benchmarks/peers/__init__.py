"""The same conversation in each peer. These run in `.venv-peers`, which has no Hellig."""
