"""Test specs of Android's Neural Networks API: `.mod.py` files."""
