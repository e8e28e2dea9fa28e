"""Code that runs inside the managed environments: Python 3.6 syntax, and no import from the rest of tfrig.

Start a module with `tfrig.core.worker.guest_command`; modules here import each other relatively.
"""
