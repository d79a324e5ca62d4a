"""OAuth: one app in many workspaces."""
