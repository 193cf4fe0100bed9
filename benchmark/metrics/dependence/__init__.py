"""How much the latents depend on each other. No factors are needed."""
