"""Taking moving light, reflections and flare out of particle images."""

from gpu_dr.workflows.background.model import Background, remove_background

__all__ = ["Background", "remove_background"]
