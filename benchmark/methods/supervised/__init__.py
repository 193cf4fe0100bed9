"""Methods whose training knows something of the factors: pairs of images, or labels."""
