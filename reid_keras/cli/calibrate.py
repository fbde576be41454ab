"""Measures how alike different people look to a model, so that search can answer "no match".

It uses a benchmark's test people, or all people of your own data that the model has not trained on, and stores
the result beside the model. --model may also be a gallery.
"""

from reid_keras.cli.arguments import Arguments
from reid_keras.cli.model_flags import ModelFlags, data_of_run, load_engine
from reid_keras.errors import ReidError
from reid_keras.files import check_writable
from reid_keras.runs import Run
from reid_keras.settings import DataSettings, MachineSettings, SearchSettings

FLAGS = (ModelFlags, DataSettings, MachineSettings)


def run(arguments: Arguments) -> None:
    arguments.require("model")
    run = Run.trained(arguments.read(ModelFlags).model)
    if run.is_preset:
        raise ReidError("A preset is never changed. Index a gallery with it, and give that gallery as --model.")
    data, path = data_of_run(arguments), run.calibration
    check_writable(path, "model")
    engine = load_engine(arguments)
    from reid_keras.data.sources import load_dataset
    from reid_keras.data.splitting import strangers
    from reid_keras.inference.scoring import calibrate

    dataset = load_dataset(data, arguments.read(MachineSettings).cache_dir, engine.model.lineage)
    people = strangers(dataset, engine.model.lineage.pictures)
    calibration = calibrate(engine, engine.labelled(people, "Embedding"))
    calibration.write(path)
    rate = SearchSettings.false_match_rate
    print(f"Calibrated on {calibration.people:,} people. Cosine thresholds for {rate:.0%} false matches a search:")
    for size in (100, 10_000, 1_000_000):
        print(f"{calibration.threshold(rate, size):8.3f} in {size:,} pictures")
