"""Image geometry, resampling, morphology, registration and similarity."""
