"""Trains the model that ships with the demo: python -m tools.demo_model"""

from offkilter.demo import fleet
from offkilter.demo.stream import MODEL
from offkilter.model.folder import write_folder
from offkilter_training.training import train_detector

if __name__ == "__main__":
    write_folder(train_detector(fleet.history(), "auto"), MODEL)
