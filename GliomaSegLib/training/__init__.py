"""Training and fine-tuning models."""
