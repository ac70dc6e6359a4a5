"""Hand the metadata in settings.ini to setuptools."""

from configparser import ConfigParser
from pathlib import Path

from setuptools import setup

settings = ConfigParser(default_section="")
settings.read(Path(__file__).with_name("settings.ini"), encoding="utf-8")
project = settings["DEFAULT"]

setup(
    description=project["description"],
    keywords=project["keywords"].split(),
    install_requires=project["requirements"].split(),
    extras_require={name: packages.split() for name, packages in settings["extras"].items()},
    entry_points={"console_scripts": project["console_scripts"].split()},
)
