"""Tasks for the DSP."""
