"""What every other package uses: errors, messages, file locations and the YAML reader."""
