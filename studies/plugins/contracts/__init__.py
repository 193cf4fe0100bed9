"""What the engine needs of a component, tried at small sizes."""
