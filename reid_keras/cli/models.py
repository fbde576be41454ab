"""Lists the trained models that come with the package.

Example:
    reid-keras models --json
"""

import dataclasses
import json

from reid_keras.cli.arguments import Arguments
from reid_keras.settings.options import Settings, option
from reid_keras.zoo import DEFAULT_PRESET, PRESETS, Preset


@dataclasses.dataclass(frozen=True)
class ModelsFlags(Settings):
    json: bool = option(False, "Print one JSON object and nothing else.")


FLAGS = (ModelsFlags,)
REQUIRED = ()


def run(arguments: Arguments) -> None:
    if arguments.read(ModelsFlags).json:
        print(json.dumps({"default": DEFAULT_PRESET, "presets": list(map(dataclasses.asdict, PRESETS.values()))}))
    else:
        print("\n\n".join(map(_describe, PRESETS.values())))


def _describe(preset: Preset) -> str:
    facts = {
        "Data": preset.data,
        "Terms": preset.terms,
        "Recipe": preset.recipe,
        "Size": f"{preset.size / 1e6:.1f} MB",
        "SHA-256": preset.sha256,
        "Speed": f"{preset.images_per_second:g} images/s on {preset.hardware}",
        **{name: f"{score:.1f}" for name, score in preset.scores.items()},
    }
    width = max(map(len, facts))
    title = f"{preset.name} (the default)" if preset.name == DEFAULT_PRESET else preset.name
    return "\n".join([title, f"  {preset.summary}", *(f"  {name:{width}}  {fact}" for name, fact in facts.items())])
