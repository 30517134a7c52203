"""From measurements to model inputs."""
