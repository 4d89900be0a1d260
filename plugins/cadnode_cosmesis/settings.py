"""The table [plugins.cosmesis.settings]."""

from pydantic import Field

from cadnode.sdk import PluginSettings


class CosmesisSettings(PluginSettings):
    report_uncalibrated: bool = Field(
        default=False,
        description="Put scores that were fitted to phantoms into the DICOM report too, marked as such.",
    )
    laterality_is_treated_side: bool = Field(
        default=False,
        description="The site writes the treated side in Image Laterality, so B (both) is refused.",
    )
