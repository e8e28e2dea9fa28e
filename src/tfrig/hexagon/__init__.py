"""Build for the DSP, deploy, and run the tests, as a recipe says."""
