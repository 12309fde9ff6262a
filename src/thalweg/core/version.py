"""The release, which stored models, checkpoints and studies record."""

VERSION = "0.1.0"
