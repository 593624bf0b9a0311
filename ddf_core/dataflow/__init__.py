"""The primitives that models are built on."""
