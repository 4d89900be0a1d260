"""The 2-D renderer: flat layers, each shaded from its outline as an illustrator would."""
