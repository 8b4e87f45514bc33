"""FIDC: a denoising autoencoder whose codes are drawn into clusters."""
