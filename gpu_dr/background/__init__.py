"""Taking moving light, reflections and flare out of particle images."""
