"""The clustering service: vectors to clusters."""
