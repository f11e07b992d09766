"""Pictures and pages. These show people, so heads are pixelated unless faces are asked for."""
